from ..names import unquote_if_quoted

__all__ = ["unquote_if_quoted"]
