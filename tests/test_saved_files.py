"""Files as people save them give the values that they show."""

import calendar
import datetime as dt
import gzip
import json
import random
import string
from decimal import Decimal

import pytest
import xlsxwriter

WORDS = [
    "Tea",
    "Zürich",
    "a, b",
    "x;y",
    'say "hi"',
    "two\nlines",
    "tab\there",
    "NA",
    "F",
    "5 ft",
    "東京",
    "a|b",
]
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y"]
CLOCKS = ["%H:%M:%S", "%I:%M:%S %p", "%I:%M:%S%p"]


def random_table(draw):
    """Columns by name. The first row leaves no doubt about any column."""

    def moment():
        return dt.datetime(1990, 1, 1) + dt.timedelta(seconds=draw.randrange(2 * 10**9))

    kinds = {
        "count": (12, lambda: draw.randrange(-(10**7), 10**7)),
        "amount": (1234.5, lambda: draw.randrange(-(10**8), 10**8) / 100),
        "zip": ("00501", lambda: f"{draw.randrange(10**5):05}"),
        "serial": ("1" * 20, lambda: "9" + "".join(draw.choices(string.digits, k=19))),
        "label": ("Mug", lambda: draw.choice(WORDS)),
        "day": (dt.date(2026, 3, 14), lambda: moment().date()),
        "seen": (dt.datetime(2026, 3, 14, 0, 30, 5), moment),
        "paid": (True, lambda: draw.random() < 0.5),
    }
    rows = draw.randrange(1, 30)
    table = {"id": list(range(rows + 1))}
    for name in draw.sample(sorted(kinds), draw.randrange(2, len(kinds) + 1)):
        first, value = kinds[name]
        table[name] = [first] + [None if draw.random() < 0.15 else value() for _ in range(rows)]
    return table


def speller(draw, delimiter):
    """Spells values in one randomly chosen locale."""
    mark = "." if delimiter == "," else draw.choice(".,")
    group = draw.choice(["", "\u00a0", "\u202f", "'", " ", "," if mark == "." else "."])
    negative = draw.choice(["-{}", "\u2212{}", "({})", "{}-"])
    money = draw.choice(["{}", "${}", "{} €"])
    day, clock, truth = draw.choice(DAYS), draw.choice(CLOCKS), draw.choice([str.lower, str.upper, str.title])

    def spell(value):
        match value:
            case bool():
                return truth(str(value))
            case int():
                return str(value).replace("-", "\u2212" if "\u2212" in negative else "-")
            case float():
                digits = f"{abs(value):,.2f}".translate({ord(","): group, ord("."): mark})
                return (negative if value < 0 else "{}").format(money.format(digits))
            case dt.datetime():
                return value.strftime(f"{day} {clock}")
            case dt.date():
                return value.strftime(day)
        return value or ""

    return spell


def saved_as_text(table, draw):
    delimiter, ending = draw.choice(",;\t|"), draw.choice(["\n", "\r\n", "\r"])
    spell, quotes_all = speller(draw, delimiter), draw.random() < 0.2
    padding = [""] * draw.choice([0, 0, 2])

    def line(cells):
        def quoted(cell):
            needed = cell and (quotes_all or any(special in cell for special in f'{delimiter}"\n'))
            return '"{}"'.format(cell.replace('"', '""')) if needed else cell

        return delimiter.join(map(quoted, [*cells, *padding]))

    lines = [line(f"{name}{draw.choice(['', ' '])}" for name in table)]
    lines += [line(map(spell, row)) for row in zip(*table.values(), strict=True)]
    for _ in range(draw.choice([0, 0, 3])):
        lines.insert(draw.randrange(len(lines) + 1), draw.choice(["", "  ", line([""] * len(table))]))
    lines[:0] = draw.choice(
        [[], [], ["Sales"], ["Sales in 2026", ""], [line(["Sales"] + [""] * (len(table) - 1))]]
    )
    text = draw.choice(["", "\ufeff"]) + ending.join(lines) + draw.choice(["", ending, 2 * ending])
    name = draw.choice(["csv", "CSV", "csv.gz"])
    return name, gzip.compress(text.encode()) if name.endswith("gz") else text.encode()


def save_as_workbook(table, draw, path):
    with xlsxwriter.Workbook(path, {"date_1904": draw.random() < 0.5}) as book:
        sheet, top, left = book.add_worksheet(), draw.choice([0, 1, 3]), draw.choice([0, 2])
        if top:
            sheet.merge_range(0, left, 0, left + 1, "Sales")
        formats = {dt.date: "d-mmm-yy", dt.datetime: "m/d/yy h:mm", float: "$#,##0"}
        formats = {kind: book.add_format({"num_format": code}) for kind, code in formats.items()}
        for column, (name, values) in enumerate(table.items(), left):
            sheet.write(top, column, name)
            for row, value in enumerate(values, top + 1):
                if type(value) in (int, float) and draw.random() < 0.3:
                    sheet.write_string(row, column, str(value))
                else:
                    sheet.write(row, column, value, formats.get(type(value)))


@pytest.mark.parametrize("seed", range(2))
def test_random_tables_survive_however_they_are_saved(project, seed):
    draw = random.Random(seed)
    tables = {f"t{number}": random_table(draw) for number in range(60)}
    for name, table in tables.items():
        if draw.random() < 0.25:
            save_as_workbook(table, draw, project.write(f"tables/raw/{name}.xlsx", b""))
        else:
            ending, content = saved_as_text(table, draw)
            project.write(f"tables/raw/{name}.{ending}", content)
    project.run()
    for name, table in tables.items():
        # As text, since `True == 1 == 1.0`.
        assert repr(project.arrow(f"raw.{name}").to_pydict()) == repr(table), name


SPELLINGS = {
    "zeros": (["000", "00123"], ["000", "00123"]),
    "ids": (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
    "missing": (["NA", "NA"], ["NA", "NA"]),
    "sex": (["F", "F"], ["F", "F"]),
    "empty": (['""', ""], ["", None]),
    "day_first": (["03/04/2026", "13/04/2026"], [dt.date(2026, 4, 3), dt.date(2026, 4, 13)]),
    "month_first": (["03/04/2026", "4/13/2026"], [dt.date(2026, 3, 4), dt.date(2026, 4, 13)]),
    "unsettled": (["03/04/2026", "04/04/2026"], ["03/04/2026", "04/04/2026"]),
    "named": (["Sept 1 2026", "2 october 2026"], [dt.date(2026, 9, 1), dt.date(2026, 10, 2)]),
    "noon": (["12:12 AM", "12:12:12 pm"], [dt.time(0, 12), dt.time(12, 12, 12)]),
    "clock": (["9:05:10", "3:12 PM"], [dt.time(9, 5, 10), dt.time(15, 12)]),
    "share": (["12.3%", "-7 %"], [0.123, -0.07]),
    "ledger": ([" $-   ", " $(12.50)"], [0.0, -12.5]),
    "currencies": (["$5", "€5"], ["$5", "€5"]),
    "phones": (["123 456 789", "555 123 456"], ["123 456 789", "555 123 456"]),
    "weights": (["5 kg", "7 kg"], ["5 kg", "7 kg"]),
    "inches": (['5" pipe', '6"'], ['5" pipe', '6"']),
    "precise": (["$0.12345678901234567891", "$1"], [Decimal("0.12345678901234567891"), Decimal(1)]),
}


def test_each_spelling_gives_its_value(project):
    rows = zip(*([name, *written] for name, (written, _) in SPELLINGS.items()), strict=True)
    project.write("tables/raw/t.csv", "".join(",".join(row) + "\n" for row in rows).encode())
    project.run()
    assert project.arrow("raw.t").to_pydict() == {name: values for name, (_, values) in SPELLINGS.items()}


def test_the_suggested_line_settles_each_doubt(project):
    files = {
        "point": ("a;n\nx;1.234\n", 1234),
        "comma": ("a;n\nx;1,234\n", 1.234),
        "beside": ('a,n\n"2,5",1.200\n', 1200),
        "lists": ('a,n\nx,"1,5"\n', 1.5),
        "codes": ("a,n\nx,(3)\n", -3),
        "marker": ("a,n\nx,#N/A\ny,2\n", None),
        "dotted": ("a,n\nx,03.04.2026\n", dt.date(2026, 4, 3)),
        "short": ("a,n\nx,4/13/26\n", dt.date(2026, 4, 13)),
        "excel": ("a,n\nx,13-Apr-26\n", dt.date(2026, 4, 13)),
        "timed": ("a,n\nx,3/4/2026 1:02:03 PM\n", dt.datetime(2026, 4, 3, 13, 2, 3)),
    }
    for name, (text, _) in files.items():
        project.write(f"tables/raw/{name}/1.csv", text)
    notes = [
        line.split("put `")[1].split("`")
        for line in project.call("run").stderr.splitlines()
        if "put `" in line
    ]
    assert all(project.types(f"raw.{name}")["n"] == "text" for name in files)
    lines = {note[2]: note[0] for note in notes}
    project.write("tablemill.toml", "".join(f"{section}\n{line}\n" for section, line in lines.items()))
    project.run()
    for name, (text, _) in files.items():
        project.write(f"tables/raw/{name}/2.csv", text)
    assert set(project.run().values()) == {"incremental"}
    for name, (text, value) in files.items():
        values = project.arrow(f"raw.{name}")["n"].to_pylist()
        assert values[0] == values[text.count("\n") - 1] == value, name


def test_a_late_value_decides_the_type(project):
    count = 1_000_000
    numbers = "\n".join(map(str, range(count)))
    project.write("tables/raw/fraction.csv", f"n\n{numbers}\n0.5\n".encode())
    project.write("tables/raw/word.csv", f"n\n{numbers}\n007\n".encode())
    project.write("tables/raw/wide.csv", f"n\n9007199254740993\n{numbers}\n0.5\n".encode())
    records = "".join(f'{{"n":{n}}}\n' for n in range(count // 4))
    project.write("tables/raw/lines.jsonl", f'{records}{{"n":0.5,"late":"007"}}\n'.encode())
    project.run()
    total = count * (count - 1) // 2
    assert project.rows("select count(*), sum(n) from raw.fraction") == [(count + 1, total + 0.5)]
    assert project.rows(f"from raw.word offset {count - 1}") == [("999999",), ("007",)]
    assert project.rows("select sum(n)::varchar from raw.wide") == [(f"{9007199254740993 + total}.5",)]
    assert project.rows(f"from raw.lines offset {count // 4 - 1}") == [(249999.0, None), (0.5, "007")]


def test_a_fault_deep_in_a_large_file_has_its_line(project):
    rows = "".join(f'{n},"some text\nof two lines"\r\n' for n in range(100_000))
    project.write("tables/raw/sound.csv", f"a,b\r\n{rows}".encode())
    project.write("tables/raw/many.csv", f"a,b\r\n{rows}1,2,3\r\n{rows}".encode())
    project.write("tables/raw/open.csv", f'a,b\r\n{rows}1,"cut of'.encode())
    records = "".join(json.dumps({"key": n, "text": "some text"}) + "\n" for n in range(100_000))
    project.write("tables/raw/cased.jsonl", f'{records}{{"Key": 1, "key": 2}}\n'.encode())
    steps = project.json("run", "--keep-going", code=1)["steps"]
    lines = {step["name"]: step["error"]["location"]["line"] for step in steps if step["error"]}
    assert lines == {"raw.many": 200_002, "raw.open": 200_002, "raw.cased": 100_001}
    assert project.rows("select b, count(*) from raw.sound group by b") == [
        ("some text\nof two lines", 100_000)
    ]


def test_a_long_row_is_read_and_one_past_the_limit_is_refused(project):
    project.write("tables/raw/long.csv", b"a,b\n1," + b"x" * (3 << 20) + b"\n2,y\n")
    project.write("tables/raw/endless.csv", b'a,b\n1,"' + b"x" * (33 << 20))
    project.write("tables/raw/wide.csv", ",".join(f"c{n}" for n in range(20_001)))
    project.write("tables/raw/deep.json", '{"a":' * 5000 + "1" + "}" * 5000)
    steps = project.json("run", "--keep-going", code=1)["steps"]
    assert {step["name"]: step["error"]["message"] for step in steps if step["error"]} == {
        "raw.endless": "a row is longer than 32 MiB",
        "raw.wide": "there are more than 20000 columns",
        "raw.deep": "values are nested more than 32 deep",
    }
    assert project.rows("select length(b) from raw.long") == [(3 << 20,), (1,)]


def test_a_folder_read_file_by_file_equals_one_read_whole(project):
    files = ["id\tn\n1\t1.234\n", "N\tID\n2,5\t2\n", "id,more,n\n3,,7\n", "more,id\nx,4\n"]
    for number, text in enumerate(files):
        project.write(f"tables/raw/t/{number}.csv", text)
        project.write("tables/raw/t/.DS_Store", "junk")
        project.run()
    expected = [(1, 1234.0, None), (2, 2.5, None), (3, 7.0, None), (4, None, "x")]
    assert project.rows("from raw.t") == expected
    project.run("--full-refresh")
    assert project.rows("from raw.t") == expected


def test_a_header_that_comes_again_is_data_only_among_text(project):
    project.write("tables/raw/joined.csv", "\ufeffid,name\r\n1,a\r\n\ufeffid,name\r\n2,b\r\n".encode())
    project.write("tables/raw/columns.csv", "name,type\nid,int\nname,type\n")
    project.run()
    assert project.rows("from raw.joined") == [(1, "a"), (2, "b")]
    assert project.rows("from raw.columns") == [("id", "int"), ("name", "type")]


def test_every_month_has_its_number(project):
    project.write(
        "tables/raw/t.csv",
        "n,day\n" + "".join(f"{n},1 {calendar.month_name[n]} 2026\n" for n in range(1, 13)),
    )
    project.run()
    assert project.rows("select count(*) from raw.t where day = make_date(2026, n, 1)") == [(12,)]
