version: 1
task:
  writeStrategy:
    type: OVERWRITE_BY_PARTITION
  sink:
    partition: [day]
  expectations:
    - expect: "has_no_nulls('sl_this', 'revenue')"
