version: 1
table:
  name: products
  pattern: "products.*\\.json"
  metadata:
    format: JSON
    writeStrategy:
      type: UPSERT_BY_KEY
      key: [product_id]
  attributes:
    - { name: product_id, type: long, required: true }
    - { name: name, type: string }
    - { name: category, type: string }
