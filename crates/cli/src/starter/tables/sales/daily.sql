--| checks = ["unique(day)", "revenue >= 0"]
select placed_at::date as day, count(*) as orders, sum(amount) as revenue
from raw.orders
where amount >= {{ min_amount }}
group by all
order by day
