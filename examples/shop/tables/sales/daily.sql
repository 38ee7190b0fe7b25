--| checks = ["unique(day)", "not_null(day)", "revenue >= 0"]
select day, count(*) as orders, sum(total) as revenue
from sales.lines
group by all
order by day
