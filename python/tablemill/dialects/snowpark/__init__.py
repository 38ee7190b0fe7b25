"""Snowpark's table functions, lowered to Tablemill's own, and as much of its frames as calling them takes."""
