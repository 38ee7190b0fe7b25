@transform_pandas(
    Output(rid="ri.foundry.main.dataset.0a41f7c3-cleaned"),
    readings=Input(rid="ri.foundry.main.dataset.5c1e0d52-readings")
)
SELECT sensor, hour, CAST(reading AS DOUBLE) AS reading
FROM readings
WHERE CAST(reading AS DOUBLE) IS NOT NULL

@transform_pandas(
    Output(rid="ri.foundry.main.dataset.9be27d10-summary"),
    limits=Input(rid="ri.vector.main.execute.44d0a6e8-limits"),
    spread=Input(rid="ri.vector.main.execute.71c9b2aa-spread")
)
SELECT spread.sensor, spread.largest_error, spread.largest_error <= limits.tolerance AS is_steady
FROM spread JOIN limits ON spread.sensor = limits.sensor
ORDER BY sensor
