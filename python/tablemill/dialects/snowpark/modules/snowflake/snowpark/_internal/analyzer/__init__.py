"""Holds a private name of Snowpark that test suites import."""
