"""Names for temporary objects."""

import enum
import os


class TempObjectType(enum.Enum):
    COLUMN = "COLUMN"
    FILE_FORMAT = "FILE_FORMAT"
    FUNCTION = "FUNCTION"
    STAGE = "STAGE"
    TABLE = "TABLE"
    TABLE_FUNCTION = "TABLE_FUNCTION"
    VIEW = "VIEW"


def random_name_for_temp_object(object_type: TempObjectType) -> str:
    return f"SNOWPARK_TEMP_{object_type.value}_{os.urandom(5).hex().upper()}"
