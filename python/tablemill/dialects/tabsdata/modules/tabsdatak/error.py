"""What the API raises."""

from tablemill.dialects.tabsdata.errors import ApiException

__all__ = ["ApiException"]
