"""Unions of Spark frames."""

from tablemill.dialects.foundry.frames import union_many
