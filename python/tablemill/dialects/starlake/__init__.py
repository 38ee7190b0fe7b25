"""Starlake projects."""
