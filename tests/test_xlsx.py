"""Excel workbooks as sources."""

import datetime as dt
import struct
import zipfile

import pytest
import xlsxwriter


def workbook(project, name="tables/raw/t.xlsx", **options):
    return xlsxwriter.Workbook(project.write(name, b""), options)


def add_sheet(book, rows, name=None):
    sheet = book.add_worksheet(name)
    for number, row in enumerate(rows):
        sheet.write_row(number, 0, row)
    return sheet


def failure(project):
    [error] = [step["error"] for step in project.json("run", code=1)["steps"] if step["error"]]
    return f"{error['message']}: {error['hint']}"


def settle(project, *lines):
    project.write("tablemill.toml", "\n".join(['[sources."raw.t"]', *lines]))
    project.run()
    return project.rows("from raw.t")


@pytest.mark.parametrize("options", [{}, {"date_1904": True}, {"constant_memory": True}], ids=str)
def test_a_sheet_is_the_same_data_in_csv(project, options):
    columns = {
        "whole": ("#,##0", [1200, -3], ["1200", "-3"]),
        "as_text": ("@", ["12", 7], ["12", "7"]),
        "zip": ("@", ["00123", 10001], ["00123", "10001"]),
        "padded": ("00000", [501, 10001], ["00501", "10001"]),
        "long_id": ("@", ["12345678901234567890", None], ["12345678901234567890", ""]),
        "amount": ("0.0", [1.234, 1e-12], ["1.234", "1e-12"]),
        "huge": ("General", [1.5e300, 1e21], ["1.5e+300", "1e+21"]),
        "share": ("0%", [0.125, 1], ["12.5%", "100%"]),
        "day": ("mm-dd-yy", [dt.date(2026, 3, 4), "2026-12-31"], ["2026-03-04", "2026-12-31"]),
        "at": (
            22,
            [dt.datetime(2026, 3, 4), dt.datetime(2026, 3, 5)],
            ["2026-03-04 00:00", "2026-03-05 00:00"],
        ),
        "fine": (14, [dt.datetime(2026, 3, 4, 23, 59, 59, 250000), None], ["2026-03-04 23:59:59.25", ""]),
        "clock": ("h:mm", [dt.time(9, 5), dt.time(0, 0)], ["09:05:00", "00:00:00"]),
        "spent": ("[h]:mm", [dt.timedelta(hours=36.5), None], ["36:30:00", ""]),
        "paid": ("General", [True, False], ["TRUE", "FALSE"]),
        "note": ("General", ['a, "b"\nc', "NA"], ['"a, ""b""\nc"', "NA"]),
    }
    with workbook(project, **options) as book:
        sheet = add_sheet(book, [list(columns)])
        for row in (0, 1):
            for column, (code, values, _) in enumerate(columns.values()):
                sheet.write(row + 1, column, values[row], book.add_format({"num_format": code}))
    rows = zip(*([name, *texts] for name, (_, _, texts) in columns.items()), strict=True)
    project.write("tables/raw/clean.csv", "\n".join(map(",".join, rows)).encode())
    project.write("tables/raw/~$t.xlsx", "the lock of an open workbook")
    assert project.run() == {"raw.t": "built", "raw.clean": "built"}
    assert project.arrow("raw.t") == project.arrow("raw.clean")
    first = project.arrow("raw.t").to_pylist()[0]
    assert (first["as_text"], first["padded"], first["day"]) == (12, "00501", dt.date(2026, 3, 4))


def test_a_sheet_is_chosen_only_where_there_is_no_choice(project):
    with workbook(project) as book:
        book.add_worksheet("Blank")
        add_sheet(book, [["n"], [1]], "Orders")
        add_sheet(book, [["n"], [2]], "Lists").hide()
    project.run()
    assert project.rows("from raw.t") == [(1,)]
    with workbook(project) as book:
        add_sheet(book, [["n"], [1]], "Orders")
        add_sheet(book, [["n"], [3]], "Returns")
    assert failure(project) == (
        "several sheets have data: `Orders`, `Returns`: "
        'to settle it, put `sheet = "Orders"` under `[sources."raw.t"]` in `tablemill.toml`'
    )
    assert settle(project, 'sheet = "returns"') == [(3,)]
    project.write("tablemill.toml", '[sources."raw.t"]\nsheet = "Retruns"')
    assert failure(project) == "the workbook has no sheet `Retruns`: did you mean `Returns`?"


def test_formulas_give_their_results_and_errors_stay_visible(project):
    with workbook(project) as book:
        sheet = add_sheet(book, [["n", "twice", "ratio"], [2], [0]])
        for cell, formula, result in [
            ("B2", "A2*2", 4),
            ("B3", "A3*2", 0),
            ("C2", "1/A2", 0.5),
            ("C3", "1/A3", "#DIV/0!"),
        ]:
            sheet.write_formula(cell, formula, None, result)
    assert 'put `nulls = ["#DIV/0!"]`' in project.call("run").stderr
    assert project.rows("from raw.t") == [(2, 4, "0.5"), (0, 0, "#DIV/0!")]
    assert settle(project, 'nulls = ["#DIV/0!"]') == [(2, 4, 0.5), (0, 0, None)]


@pytest.mark.parametrize("result", [0, ""])
def test_a_formula_that_was_never_calculated_is_an_error(project, result):
    with workbook(project) as book:
        add_sheet(book, [["n", "twice"], [2]]).write_formula("B2", "A2*2", None, result)
    assert failure(project).startswith("sheet `Sheet1`, row 2: the formula in B2 has never been calculated")


def test_a_report_is_read_once_each_doubt_is_settled(project):
    with workbook(project) as book:
        rows = [[], [], [], [None, "units", "price"], [None, "pcs", "EUR"], [None, 1, 2.5], [None, 2, 3.5]]
        sheet = add_sheet(book, [*rows, ["West", 3, 1], ["Total", 6, 7], [], ["Source: our books"]])
        sheet.merge_range("A1:C1", "Sales in 2026")
        sheet.merge_range("A3:A4", "region")
        sheet.merge_range("B3:C3", "Sold")
        sheet.merge_range("A6:A7", "East")
    lines = []
    for cause, line in [
        ("row 6: the cells A6:A7 are merged", 'merged = "repeat"'),
        ("the header seems to", "skip = 3"),
        ("row 5: the row below the header seems to hold units", "units = true"),
        ("row 9: the table seems to end in a total", "footer = true"),
    ]:
        message = failure(project)
        assert cause in message and f"`{line}`" in message
        lines.append(line)
        project.write("tablemill.toml", "\n".join(['[sources."raw.t"]', *lines]))
    assert settle(project, *lines) == [("East", 1, 2.5), ("East", 2, 3.5), ("West", 3, 1.0)]
    assert list(project.types("raw.t")) == ["region", "units", "price"]
    assert [row[0] for row in settle(project, 'merged = "first"', *lines[1:])] == ["East", None, "West"]


def test_text_does_not_change_the_meaning_of_numbers(project):
    with workbook(project) as book:
        add_sheet(book, [["number", "typed", "unclear"], [1.25, "2,5", "1,234"]])
    project.run()
    assert project.rows("from raw.t") == [(1.25, "2,5", "1,234")]
    assert settle(project, 'decimal = ","') == [(1.25, 2.5, 1.234)]


def test_workbooks_join_a_folder_unless_they_were_exported(project):
    for name in ["raw/t/jan", "raw/t/feb", "raw/u"]:
        with workbook(project, f"tables/{name}.xlsx") as book:
            add_sheet(book, [["n"], [1]])
    project.write("tables/raw/t/feb.csv", "N\n2\n")
    project.write("tables/raw/u.csv", "n\n3\n")
    project.run()
    assert project.rows("from raw.t union all from raw.u order by 1") == [(1,), (2,), (3,)]
    with workbook(project, "tables/raw/t/mar.XLSX") as book:
        add_sheet(book, [["n"], [4]])
    assert project.run()["raw.t"] == "incremental"


def test_a_workbook_serves_as_an_external_file_and_in_a_test(project):
    for name, value in [
        ("lake/a.xlsx", 1),
        ("tests/a.twice/one/raw.t.xlsx", 4),
        ("tests/a.twice/one/expected.xlsx", 8),
    ]:
        with workbook(project, name) as book:
            add_sheet(book, [["n"], [value]])
    project.write("tables/a/twice.sql", "select 2 * n as n from raw.t")
    lake = f'[connections.lake]\nurl = "{(project.root / "lake").as_uri()}"'
    assert settle(project, 'connection = "lake"', 'path = "*.xlsx"', lake) == [(1,)]
    project.call("test")
    project.write(
        "tables/a/out.sql", '--| deliver = [{ connection = "lake", path = "a.xlsx" }]\nselect 1 as n'
    )
    assert "only ever read" in project.call("run", code=2).stderr


def test_a_delivery_that_overwrites_a_folder_leaves_its_workbooks(project):
    project.write("tablemill.toml", '[connections.lake]\nurl = "lake"')
    project.write("lake/out/old.csv", "n\n0\n")
    project.write("lake/out/notes.xlsx", "someone's")
    target = '{ connection = "lake", path = "out/", format = "csv", overwrite = true }'
    project.write("tables/a/out.sql", f"--| deliver = [{target}]\nselect 1 as n")
    project.run()
    assert {path.name for path in project.root.glob("lake/out/[!.]*")} == {"notes.xlsx", "part-00000.csv"}


def test_a_step_still_gets_any_workbook_as_a_file(project):
    project.write("tables/raw/old.xls", b"\xd0\xcf\x11\xe0 and so on")
    project.python(
        "tables/a/sizes.py",
        """
        import pandas as pd

        @tm.transform(inputs={"old": "raw.old"})
        def sizes(old: tm.Files):
            return pd.DataFrame({"size": [len(old.open("old.xls", "rb").read())]})
        """,
    )
    project.run()
    assert project.rows("from a.sizes") == [(14,)]


def test_other_kinds_damage_and_excess_are_refused(project):
    project.write("tables/raw/old.xls", b"\xd0\xcf\x11\xe0 and so on")
    with zipfile.ZipFile(project.write("tables/raw/open.ods", b""), "w") as archive:
        archive.writestr("content.xml", "")
    with workbook(project, "tables/raw/far.xlsx") as book:
        add_sheet(book, [["n"]] + [[1]] * 7000).write("XFD1", "stray")
    whole = (project.root / "tables/raw/far.xlsx").read_bytes()
    project.write("tables/raw/cut.xlsx", whole[: len(whole) // 2])
    size = whole.rindex(b"PK\x01\x02") + 24
    project.write("tables/raw/bomb.xlsx", whole[:size] + struct.pack("<I", 3 << 30) + whole[size + 4 :])
    steps = project.json("run", code=1)["steps"]
    assert {step["name"]: step["error"]["message"].partition(":")[0] for step in steps} == {
        "raw.old": "the file is not an `.xlsx` workbook, or has a password",
        "raw.open": "the file is not an `.xlsx` workbook, or has a password",
        "raw.far": "the sheet spans more than 100 million cells",
        "raw.cut": "not a whole workbook",
        "raw.bomb": "the workbook unpacks to more than 2 GiB",
    }
