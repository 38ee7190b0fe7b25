--| checks = ["unique(account)"]
--| deliver = [{ connection = "exports", path = "${DATE}/open_tickets_${TRIGGERED_ON}.parquet" }]
select accounts.name as account, accounts.plan, count(tickets.id) as open_tickets
from raw.accounts
left join raw.tickets on tickets.account_id = accounts.id and tickets.status = 'open'
group by all
order by account
