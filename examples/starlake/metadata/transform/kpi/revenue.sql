SELECT day, SUM(quantity * sale_price) AS revenue, '{{ currency }}' AS currency
FROM bakery.order_lines
GROUP BY day
