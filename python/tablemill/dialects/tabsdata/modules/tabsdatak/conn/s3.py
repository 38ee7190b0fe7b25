"""Amazon S3."""

from tablemill.dialects.tabsdata.connectors import DestFileFormat, FileDest, FileSrc, SrcFileFormat

__all__ = ["DestFileFormat", "S3Dest", "S3Src", "SrcFileFormat"]


class S3Src(FileSrc):
    system = "s3"


class S3Dest(FileDest):
    system = "s3"
