--| checks = ["unique(visitor, started_at)", "ended_at >= started_at"]
select visitor, visit.*
from raw.events,
  table(
    split_visits(seen_at, page, to_minutes({{ idle_minutes }})) over (partition by visitor order by seen_at)
  ) as visit
