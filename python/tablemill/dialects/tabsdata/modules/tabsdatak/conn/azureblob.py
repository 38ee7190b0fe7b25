"""Azure Blob Storage."""

from tablemill.dialects.tabsdata.connectors import DestFileFormat, FileDest, FileSrc, SrcFileFormat

__all__ = ["AzureBlobDest", "AzureBlobSrc", "DestFileFormat", "SrcFileFormat"]


class AzureBlobSrc(FileSrc):
    system = "az"


class AzureBlobDest(FileDest):
    system = "az"
