"""A value that a template prints between quotes arrives as it is, with DuckDB as the judge."""

import json
import random

PIECES = [
    "'",
    "''",
    '"',
    "\\",
    "\\'",
    "\n",
    "--",
    "/*",
    "*/",
    "$",
    "{{",
    "%}",
    " or ",
    "é",
    "a",
    "B",
    ";",
    " ",
]
FORMS = [
    "'{{ v }}'",
    "'{{ v | default('') }}'",
    "'{{ v[:1] ~ v[1:] }}'",
    "E'{{ v | string }}'",
    "{{ v | literal }}",
    "'{{ same(v) }}'",
    "{{ quoted(v) }}",
    "'{% for letter in v %}{{ letter }}{% endfor %}'",
    """'{{ v | replace("'", "''") }}'""",
    """['{{ ["x", v] | join("','") }}'][2]""",
    "-- it's {{ v }}\n/* ' {{ v }} */ '{{ v }}'",
    """(select alias(columns(*)) from (select 1 as "x{{ v }}"))[2:]""",
    "'{% include 'value.txt' %}'",
]
MACROS = "{% macro same(x) %}{{ x }}{% endmacro %} don't {% macro quoted(x) %}'{{ x }}'{% endmacro %}"


def test_random_texts_survive_every_form_of_quoting(project):
    pick = random.Random(1)
    values = ["q' or '1'='1", *("".join(pick.choices(PIECES, k=pick.randint(1, 6))) for _ in range(40))]
    project.write("tablemill.toml", f"[vars]\nvalues = {json.dumps(values)}\n")
    project.write("macros/quoting.sql", MACROS)
    project.write("value.txt", "{{ v | string }}")
    for number, form in enumerate(FORMS):
        rows = "{% for v in values %}({{ loop.index }}, " + form + "),{% endfor %}"
        project.write(f"tables/q/s{number}.sql", f"from (values {rows}) as t(n, v) order by n")
    project.run()
    for number, form in enumerate(FORMS):
        assert project.arrow(f"q.s{number}")["v"].to_pylist() == values, form


def test_deep_yaml_is_refused_before_it_is_loaded(project):
    (project.root / "metadata/load").mkdir(parents=True)
    project.write("metadata/application.sl.yml", "version: 1\na: " + "[" * 100_000 + "]" * 100_000)
    assert "nested" in project.call("plan", code=2).stderr
