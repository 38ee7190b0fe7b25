"""Apache Spark: a context or a cluster connection for each run, and a session for each step."""
