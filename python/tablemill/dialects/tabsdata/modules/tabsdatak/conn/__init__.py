"""Sources and destinations. Their connection is their collection's, from `tablemill.toml`."""

import sys
from importlib.machinery import PathFinder

from tablemill.dialects.tabsdata.errors import ApiException


class _Missing:
    """Comes last among the finders, to say more than that a module is missing."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.rpartition(".")[0] == __name__ and PathFinder.find_spec(name, __path__) is None:
            hint = "use localfile, azureblob, s3, gcs, postgres, snowflake, databricks or bigquery"
            raise ApiException(f"Tablemill does not have the connector `{name}`", hint)


sys.meta_path.append(_Missing)
