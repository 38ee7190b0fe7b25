--| checks = ["unique(station, day)", "rides >= 0"]
select station, day, temperature, rides, isodow(day) >= 6 as is_weekend
from raw.rides
