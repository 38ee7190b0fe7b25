select tiers.customer, customers.city, customers.postcode, tiers.orders, tiers.spent, tiers.tier
from sales.tiers
join raw.customers on customers.id = tiers.customer
order by spent desc
