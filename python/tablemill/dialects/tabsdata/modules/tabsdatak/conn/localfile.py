"""Files in a folder."""

from tablemill.dialects.tabsdata.connectors import DestFileFormat, FileDest, FileSrc, SrcFileFormat

__all__ = ["DestFileFormat", "LocalFileDest", "LocalFileSrc", "SrcFileFormat"]


class LocalFileSrc(FileSrc):
    system = "file"


class LocalFileDest(FileDest):
    system = "file"
