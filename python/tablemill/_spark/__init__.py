"""Apache Spark: one JVM or cluster connection for the run, and a session for each step."""
