"""Importing this fails, and says why."""

from tablemill.dialects.tabsdata.errors import out_of_scope

out_of_scope("`dataquality`", "put `checks` on a SQL or Python step that reads the table")
