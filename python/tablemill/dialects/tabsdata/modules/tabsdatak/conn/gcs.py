"""Google Cloud Storage."""

from tablemill.dialects.tabsdata.connectors import DestFileFormat, FileDest, FileSrc, SrcFileFormat

__all__ = ["DestFileFormat", "GCSDest", "GCSSrc", "SrcFileFormat"]


class GCSSrc(FileSrc):
    system = "gs"


class GCSDest(FileDest):
    system = "gs"
