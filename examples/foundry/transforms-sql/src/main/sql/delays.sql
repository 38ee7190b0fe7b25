CREATE TABLE `/Airline/reports/delays` AS
SELECT city, max(delay) AS worst_delay
FROM `/Airline/clean/flights`
GROUP BY city
