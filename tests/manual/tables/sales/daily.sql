--| checks = ["unique(day)"]
select placed_at::date as day, sum(amount) as revenue from raw.orders group by all
