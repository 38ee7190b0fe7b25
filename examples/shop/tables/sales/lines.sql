--| checks = ["unique(id)", "references(customer, raw.customers.id)", "total > 0"]
select
    orders.id,
    orders.customer,
    orders.placed_at::date as day,
    products.details.aisle,
    {{ with_tax("orders.quantity * products.price") }} as total
from raw.orders
join raw.products using (sku)
