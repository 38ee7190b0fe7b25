version: 1
application:
  connectionRef: "{{ activeConnection }}"
  connections:
    local:
      type: jdbc
      options:
        url: "jdbc:duckdb:{{ SL_ROOT }}/datasets/duckdb.db"
    spark:
      type: fs
