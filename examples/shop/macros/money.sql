{% macro with_tax(amount) -%}
({{ amount }} * (1 + {{ tax_rate }}))::decimal(12, 2)
{%- endmacro %}
