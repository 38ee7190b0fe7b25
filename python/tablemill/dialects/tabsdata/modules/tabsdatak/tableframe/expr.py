"""Expressions are those of Polars."""

from polars import Expr

__all__ = ["Expr"]
