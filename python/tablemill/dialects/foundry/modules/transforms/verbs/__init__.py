"""Helpers for Spark frames."""
