"""A source's types: what stays text and why, what is remembered, and what one file lends another."""

import datetime as dt
import random

import pytest
import xlsxwriter


def place(problem):
    return problem["location"]["file"].removeprefix("tables/raw/"), problem["location"]["line"]


def warnings(project, *arguments):
    steps = project.json("run", *arguments)["steps"]
    return {step["name"]: [place(warning) for warning in step["warnings"]] for step in steps}


def errors(project):
    steps = project.json("run", "--keep-going", code=1)["steps"]
    return {step["name"]: step["error"] for step in steps if step["error"]}


def column(values, name="v"):
    return f"id,{name}\n" + "".join(f'{number},"{value}"\n' for number, value in enumerate(values))


def test_separators_are_dropped_only_from_amounts(project):
    texts = {
        "addresses": ["192.168.100.200", "10.116.254.101"],
        "rooms": ["101,102", "205,310,412", "7"],
        "phones": ["555.123.456", "555.987.654"],
        "versions": ["1.10", "1.1", "1.9"],
        "releases": ["1.100.200", "2.101.300"],
    }
    numbers = {
        "people": (["1,234,567", "345,678"], [1234567, 345678]),
        "round": (["250,000", "300,000"], [250000, 300000]),
        "prices": (["9.5", "10.50"], [9.5, 10.5]),
        "changes": (["+5", "-3"], [5, -3]),
        "printed": (["0.10000000000000001", "1.2345678901234567e-30"], [0.1, 1.2345678901234567e-30]),
    }
    for name, values in (texts | {name: written for name, (written, _) in numbers.items()}).items():
        project.write(f"tables/raw/{name}.csv", "rate,v\n" + "".join(f'1.5,"{value}"\n' for value in values))
    assert {name for name, found in warnings(project).items() if found} == {f"raw.{name}" for name in texts}
    for name, values in (texts | {name: read for name, (_, read) in numbers.items()}).items():
        assert project.arrow(f"raw.{name}")["v"].to_pylist() == values


def test_zones_as_warehouses_write_them(project):
    spellings = ["10:00:00 UTC", "02:00:00.000 -0800", "11:00:00 +01:00", "11:00:00 +0100 CET", "10:00:00Z"]
    project.write("tables/raw/t.csv", column(f"2026-03-04 {time}" for time in spellings))
    project.run()
    assert project.arrow("raw.t")["v"].to_pylist() == [dt.datetime(2026, 3, 4, 10, tzinfo=dt.UTC)] * 5


def test_a_format_never_makes_the_year_26_of_two_digits(project):
    project.write("tablemill.toml", '[sources."raw.t"]\ndate_format = "%m/%d/%Y"')
    project.write("tables/raw/t.csv", column(["4/13/26"]))
    assert warnings(project) == {"raw.t": [("t.csv", 2)]}
    assert project.rows("select v from raw.t") == [("4/13/26",)]


def test_a_stray_is_named_until_it_is_mended(project):
    project.write("tables/raw/t/1.csv", column(["x", *range(500)]))
    project.write("tables/raw/t/2.csv", 'id,v,note\n\n6,5,"a\nb"\n7,1O,c\n')
    project.write("tables/raw/days.csv", column(["2026-03-04", "2026-03-05", "2026-02-30"]))
    project.write("tables/raw/deep.json", '[\n{"a": {"n": 1}},\n{"a":\n {"n": "none"}}]')
    project.write("tables/raw/words.csv", column(["a", "b", "3"]))
    found = warnings(project, "raw.days", "raw.deep", "raw.words")
    assert found == {"raw.days": [("days.csv", 4)], "raw.deep": [("deep.json", 4)], "raw.words": []}
    assert warnings(project, "raw.t")["raw.t"] == [("t/1.csv", 2)]
    project.write("tables/raw/t/3.csv", column([8]))
    assert warnings(project, "raw.t")["raw.t"] == [("t/1.csv", 2)]
    project.write("tables/raw/t/1.csv", column(range(500)))
    assert warnings(project, "raw.t")["raw.t"] == [("t/2.csv", 5)]
    project.write("tables/raw/t/2.csv", "id,v\n7,1000\n")
    assert warnings(project, "raw.t")["raw.t"] == []
    assert project.rows("select max(v) from raw.t") == [(1000,)]


def test_a_stray_fails_a_published_column(project):
    cases = {
        "word.csv": (column([1]), column([2, "x"]), 3),
        "code.csv": (column([1]), column([2, 3, "007"]), 4),
        "marker.csv": (column([1.5]), column([2, "NA"]), 3),
        "day.csv": (column(["2026-03-04"]), column(["2026-03-05", "soon"]), 3),
        "unclear.csv": (column(["2026-03-04"]), column(["2026-03-05", "03/04/2026"]), 3),
        "string.jsonl": ('{"v": 1}', '{"v": 2}\n{"v": "3"}', 2),
        "field.jsonl": ('{"v": [{"n": 1}]}', '{"v": []}\n{"v": [{"n": true}]}', 2),
        "shape.jsonl": ('{"v": 1}', '{"v": 2}\n\n{"v": {"a": 1}}', 3),
    }
    folders = {name: name.replace(".", "/1.") for name in cases}
    for name, (first, _, _) in cases.items():
        project.write(f"tables/raw/{folders[name]}", first)
    project.run()
    for name, (_, second, _) in cases.items():
        project.write(f"tables/raw/{folders[name].replace('1', '2')}", second)
    found = {place(error) for error in errors(project).values()}
    assert found == {(folders[name].replace("1", "2"), line) for name, (_, _, line) in cases.items()}


def test_text_is_remembered_for_codes_and_words(project):
    for name, values in {"zip": ["00501", 10001], "phone": ["+4930"], "sku": ["A1", "B2"]}.items():
        project.write(f"tables/raw/{name}.csv", column(values))
    project.run()
    for name in ["zip", "phone", "sku"]:
        project.write(f"tables/raw/{name}.csv", column([12]))
    project.write("tablemill.toml", '[sources."raw.zip"]\nnulls = ["NA"]')
    assert warnings(project) == {"raw.zip": [], "raw.phone": [], "raw.sku": [("sku.csv", None)]}
    query = "select zip.v a, phone.v b, sku.v c from raw.zip, raw.phone, raw.sku"
    assert project.rows(query) == [("12", "12", "12")]
    project.run("raw.zip", "--full-refresh")
    assert project.rows(query) == [(12, "12", "12")]


def test_json_is_remembered_with_a_warning(project):
    project.write("tables/raw/t.jsonl", '{"v": 9}\n{"v": [10]}')
    project.run()
    project.write("tables/raw/t.jsonl", '{"v": 9}\n{"v": 10}')
    assert warnings(project) == {"raw.t": [("t.jsonl", None)]}
    assert warnings(project, "raw.t", "--full-refresh") == {"raw.t": []}
    assert project.rows("select max(v) from raw.t") == [(10,)]


def test_each_file_settles_its_own_spelling(project):
    project.write("tables/raw/t/1.csv", "day,amount\n04/13/2026,1.5\n")
    project.write("tables/raw/t/2.csv", "day;amount\n13/04/2026;2,5\n")
    project.run()
    project.write("tables/raw/t/3.csv", 'day,amount\n03/04/2026,"1,234"\n')
    project.write("tables/raw/t/4.csv", "day;amount\n03/04/2026;1,234\n")
    assert project.run() == {"raw.t": "incremental"}
    expected = [("2026-04-13", 1.5), ("2026-04-13", 2.5), ("2026-03-04", 1234.0), ("2026-04-03", 1.234)]
    assert project.rows("from raw.t") == expected
    # What the archived files proved still holds.
    for name in "12":
        (project.root / f"tables/raw/t/{name}.csv").unlink()
    project.write("tables/raw/t/5.csv", "day;amount\n01/02/2026;3\n")
    project.run()
    assert project.rows("from raw.t") == [*expected[2:], ("2026-02-01", 3.0)]
    project.write("tables/raw/t/6.csv", "day|amount\n01/02/2026|3\n")
    assert place(errors(project)["raw.t"]) == ("t/6.csv", 2)


def test_a_file_keeps_its_meaning_when_others_come_and_go(project):
    cases = {"days": ["13/04/2026", "03/04/2026", "04/13/2026"], "marks": ["2,5", "1.234", "2.5"]}
    for name, (proof, unclear, _) in cases.items():
        project.write(f"tables/raw/{name}/1.tsv", f"k\tv\na\t{proof}\n")
        project.write(f"tables/raw/{name}/2.tsv", f"k\tv\nb\t{unclear}\n")
    project.run()
    for name, (_, _, opposite) in cases.items():
        (project.root / f"tables/raw/{name}/1.tsv").unlink()
        project.write(f"tables/raw/{name}/3.tsv", f"k\tv\nc\t{opposite}\n")
    assert {place(error)[0] for error in errors(project).values()} == {"days/2.tsv", "marks/2.tsv"}


def test_a_new_option_lets_no_stray_into_a_published_column(project):
    project.write("tables/raw/t/1.csv", column([9, 10]))
    project.run()
    project.write("tables/raw/t/2.csv", column(["NA", "1O"]))
    project.write("tablemill.toml", '[sources."raw.t"]\nnulls = ["NA"]')
    assert place(errors(project)["raw.t"]) == ("t/2.csv", 3)
    project.write("tables/raw/t/2.csv", column(["NA", 11]))
    project.run()
    assert project.rows("select v from raw.t") == [(9,), (10,), (None,), (11,)]


def test_a_corrected_header_takes_effect(project):
    project.write("tables/raw/t.csv", "ID,nAME\n1,a\n")
    project.run()
    project.write("tables/raw/t.csv", "id,Name\n1,a\n")
    project.run()
    assert list(project.types("raw.t")) == ["id", "Name"]


def test_the_cells_of_a_workbook_are_evidence(project):
    with xlsxwriter.Workbook(project.write("tables/raw/t.xlsx", b"")) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["code", "n", "typed"], ["1.20", 1.234, "2,5"], ["300", 5.678, "1"]]):
            sheet.write_row(number, 0, row)
    project.run()
    assert project.rows("from raw.t") == [("1.20", 1.234, "2,5"), ("300", 5.678, "1")]


@pytest.mark.parametrize("seed", range(2))
def test_random_histories_of_a_folder_give_the_values_that_were_written(project, seed):
    draw, files = random.Random(seed), {}
    locales = [(",", "%m/%d/%Y", "."), (";", "%d/%m/%Y", ","), ("\t", "%d.%m.%Y", ",")]
    proven = set()
    for number in range(10):
        if len(files) > 1 and draw.random() < 0.4:
            (project.root / (name := draw.choice(sorted(files)))).unlink()
            del files[name]
        delimiter, days, mark = locale = draw.choice(locales)
        rows = [(dt.date(2026, draw.randint(1, 12), draw.randint(1, 12)), draw.randint(1001, 9999) / 1000)]
        if locale not in proven:
            rows.append((dt.date(2026, 1, 31), 0.5))
            proven.add(locale)
        name = draw.choice([f"tables/raw/t/{number}.csv", f"tables/raw/t/{number}.csv", *files])
        lines = [f"{day:{days}}{delimiter}{f'{amount}'.replace('.', mark)}\n" for day, amount in rows]
        project.write(name, f"day{delimiter}amount\n{''.join(lines)}")
        files[name] = rows
        project.run()
        read = [tuple(row.values()) for row in project.arrow("raw.t").to_pylist()]
        assert sorted(read) == sorted(row for rows in files.values() for row in rows)
