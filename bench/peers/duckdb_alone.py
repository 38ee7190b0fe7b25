"""Writes each query of a JSON object to Parquet, in order, with the compression that Tablemill uses."""

import json
import sys

import duckdb

for name, query in json.loads(sys.argv[1]).items():
    duckdb.execute(f"copy ({query}) to '{name}.parquet' (compression zstd, compression_level 1)")
