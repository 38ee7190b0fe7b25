"""Writes each query of a JSON object to Parquet, in order, as Tablemill would encode it."""

import json
import sys

import duckdb

for name, query in json.loads(sys.argv[1]).items():
    duckdb.execute(f"copy ({query}) to '{name}.parquet' (dictionary_size_limit 8192)")
