"""Tabsdata 2, as Tablemill provides it."""
