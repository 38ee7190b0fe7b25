version: 1
table:
  name: order_lines
  pattern: "order_lines.*\\.csv"
  metadata:
    format: DSV
    separator: ","
  attributes:
    - { name: order_id, type: long, required: true }
    - { name: day, type: date }
    - { name: product_id, type: long }
    - { name: quantity, type: int }
    - { name: sale_price, type: double }
