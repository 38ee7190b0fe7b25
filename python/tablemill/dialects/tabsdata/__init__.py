"""Tabsdata 2 functions: publishers, transformers and subscribers."""
