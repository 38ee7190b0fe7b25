"""Which files and which rows of a source are read, and what is refused."""

import bz2
import datetime as dt
import decimal
import gzip
import io
import math
import zipfile

import pandas as pd
import pyarrow as pa
import xlsxwriter


def errors(project):
    steps = project.json("run", "--keep-going", code=1)["steps"]
    return {step["name"].removeprefix("raw."): step["error"] for step in steps if step["error"]}


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_packed_and_text_files_are_read(project):
    for name, content in {
        "t/1.csv": b"id\n1\n",
        "t/2.txt": b"id\n2\n",
        "t/3.zip": zipped({"b.jsonl": '{"id": 4}', "a.csv": "id\n3\n", "__MACOSX/._a.csv": "\0"}),
        "t/4.csv.bz2": bz2.compress(b"id\n5\n"),
        "t/5.jsonl.zst": pa.compress(b'{"id": 6}', "zstd", asbytes=True),
        "t/README.txt": b"Monthly drops, by id",
        "t/chart.png": b"\x89PNG",
        "t/READY": b"",
        "lone.txt": b"id\tname\n1\ta\n",
        "packed.csv.zip": zipped({"packed.csv": "id\n7\n"}),
        "notes.txt": b"Ask Ann, or Bo.\nThey know.\n",
        "texts/a.txt": b"id,n\n1,2\n",
    }.items():
        project.write(f"tables/raw/{name}", content)
    assert set(project.run()) == {"raw.t", "raw.lone", "raw.packed", "raw.texts"}
    assert project.rows("from raw.t") == [(n,) for n in range(1, 7)]
    assert project.rows("select * exclude (id), packed.id from raw.lone, raw.packed") == [("a", 7)]
    assert "holds files" in project.call("sql", "from raw.texts", code=2).stderr


def test_no_file_of_a_folder_is_left_out_or_read_twice(project):
    others = {
        "orc/2.orc": (b"ORC", "may hold rows"),
        "twin/1.zip": (zipped({"1.csv": "id,n\n1,2\n"}), "read twice"),
        "export/1.txt": (b"id\tn\n1\t2\n", "read twice"),
        "unpacked/all.zip": (zipped({"1.csv": "id,n\n1,2\n"}), "read twice"),
        "both/2.zip": (zipped({"a.csv": "id,n\n1,2\n", "a.txt": "id,n\n1,2\n"}), "read twice"),
        "inner/2.zip": (zipped({"a.csv": "id,n\n1,2\n", "b.xml": "<a/>"}), "may hold rows"),
        "renamed/2.csv": (b"id,m\n1,2\n", "lacks the column `n` and brings the column `m`"),
        "prose/notes.txt": (b"Ask Ann\n", "lacks the columns"),
        "page/2.csv": (b"<!DOCTYPE html>\n<p>503</p>\n", "HTML"),
    }
    for name in others:
        project.write(f"tables/raw/{name.split('/')[0]}/1.csv", "id,n\n1,2\n")
    project.run()
    for name, (content, _) in others.items():
        project.write(f"tables/raw/{name}", content)
    found = errors(project)
    for name, (_, message) in others.items():
        assert message in found[name.split("/")[0]]["message"]
    project.write("tablemill.toml", '[sources."raw.renamed"]\nunion_by_name = true')
    assert project.run("raw.renamed") == {"raw.renamed": "incremental"}
    assert project.rows("from raw.renamed") == [(1, 2, None), (1, None, 2)]


def test_a_zip_file_that_is_unpacked_later_is_not_read_twice(project):
    project.write("tables/raw/t/jan.csv", "id\n1\n")
    project.write("tables/raw/t/drop.zip", zipped({"feb.csv": "id\n2\n"}))
    project.run()
    project.write("tables/raw/t/mar.csv", "id\n3\n")
    project.run()
    project.write("tables/raw/t/drop/feb.csv", "id\n2\n")
    assert "read twice" in errors(project)["t"]["message"]
    (project.root / "tables/raw/t/drop.zip").unlink()
    project.run()
    assert project.rows("from raw.t order by id") == [(1,), (2,), (3,)]


def test_the_rows_of_a_repacked_file_are_not_new(project):
    project.write("tables/m/log.sql", '--| write = "append"\n--| inputs = { t = "raw.t@NEW" }\nfrom t')
    forms = [
        ("jan.csv", b"id\n0\n"),
        ("jan.csv.gz", gzip.compress(b"id\n0\n")),
        ("old/all.zip", zipped({"jan.csv": "id\n0\n"})),
        ("old/jan.jsonl", b'{"id": 0}'),
    ]
    for number, (name, content) in enumerate(forms, 1):
        path = project.write(f"tables/raw/t/{name}", content)
        project.write(f"tables/raw/t/{number}.csv", f"id\n{number}\n")
        project.run()
        assert project.rows("from m.log order by id") == [(n,) for n in range(number + 1)]
        path.unlink()


def test_a_numbered_file_is_no_repacked_one(project):
    project.write("tablemill.toml", '[sources."raw.t"]\nformat = "csv"')
    project.write("tables/m/log.sql", '--| write = "append"\n--| inputs = { t = "raw.t@NEW" }\nfrom t')
    for number in [1, 2]:
        path = project.write(f"tables/raw/t/drop.00{number}", f"id\n{number}\n")
        project.run()
        path.unlink()
    assert project.rows("from m.log") == [(1,), (2,)]


def test_the_folder_of_a_connection_is_read_like_a_local_one(project):
    project.write(
        "tablemill.toml",
        '[connections.drop]\ntype = "files"\nurl = "drop"\n'
        '[sources."raw.t"]\nconnection = "drop"\npath = "in/"',
    )
    for name, content in {
        "1.csv": b"id\n1\n",
        "2.txt": b"id\n2\n",
        "3.zip": zipped({"a.csv": "id\n3\n"}),
        "4.csv.bz2": bz2.compress(b"id\n4\n"),
        "README.md": b"Drops",
        "READY": b"",
    }.items():
        project.write(f"drop/in/{name}", content)
    project.run()
    assert project.rows("from raw.t") == [(1,), (2,), (3,), (4,)]
    for name, message in {"5.orc": "may hold rows", "1.csv.gz": "read twice", "a.csv": "read twice"}.items():
        path = project.write(f"drop/in/{name}", b"id\n3\n")
        assert message in errors(project)["t"]["message"]
        path.unlink()


def test_a_pattern_passes_over_folders_that_it_does_not_name(project):
    project.write("in/a.csv", "id\n1\n")
    project.write("in/_temporary/a.csv", "id\n2\n")
    for pattern, number in {"in/**/*.csv": 1, "in/*": 1, "in/_temp*/*.csv": 2, "in/_temporary": 2}.items():
        project.write("tablemill.toml", f'[sources."raw.t"]\npath = "{pattern}"')
        project.run()
        assert project.rows("from raw.t") == [(number,)]


def test_an_option_makes_a_table_of_a_text_file(project):
    project.write("tables/raw/t.txt", "Report\nid,n\n1,2\n")
    project.write("tablemill.toml", '[sources."raw.t"]\nskip = 1')
    project.run()
    assert project.rows("from raw.t") == [(1, 2)]


def test_a_file_that_has_lost_its_header_does_not_empty_its_table(project):
    files = [project.write("tables/raw/t.csv", "id\n1\n"), project.write("tables/raw/j.jsonl", '{"id": 1}')]
    project.run()
    for file in files:
        file.write_bytes(b"")
    assert list(errors(project)) == ["t"]
    assert (project.rows("from raw.t"), project.rows("from raw.j")) == ([(1,)], [])


def test_many_files_keep_their_order(project):
    for number in range(450):
        project.write(f"tables/raw/t/{number:03}.csv", f"id\n{number}\n")
    project.run()
    assert project.rows("from raw.t") == [(number,) for number in range(450)]


def test_a_warning_stays_while_its_file_does(project):
    def warned():
        [step] = project.json("run")["steps"]
        return [warning["location"]["file"].removeprefix("tables/raw/t/") for warning in step["warnings"]]

    project.write("tables/raw/t/b.csv", "Sales\nid,n\n1,2\n")
    assert warned() == ["b.csv"]
    project.write("tables/raw/t/a.csv", "id,n\n3,4\n")
    assert warned() == ["b.csv"]
    (project.root / "tables/raw/t/b.csv").rename(project.root / "tables/raw/t/c.csv")
    assert warned() == ["c.csv"]
    assert project.rows("from raw.t") == [(1, 2), (3, 4)]
    project.write("tables/raw/t/c.csv", "id,n\n1,2\n")
    assert warned() == []


def test_ordinary_files_give_their_values(project):
    files = {
        "repeated.csv": (b"a,A,a_1\n1,2,3\n", {"a": [1], "A_2": [2], "a_1": [3]}),
        "r.tsv": (b"n\tm\nr1\t1\t2\n", {"column1": ["r1"], "n": [1], "m": [2]}),
        "wide.csv": ("id\tcity\n1\tKöln\n".encode("utf-16"), {"id": [1], "city": ["Köln"]}),
        "noted.csv": (b"# by shop, version 2\nname,city\nada,leeds\n", {"name": ["ada"], "city": ["leeds"]}),
        "days.csv": (b"Sales,\nshop,2026-01-01\na,1\n", {"shop": ["a"], "2026-01-01": [1]}),
        "python.json": (
            b'[{"v": -Infinity, "t": "NaN"}, {"v": 1}]',
            {"v": [-math.inf, 1], "t": ["NaN", None]},
        ),
        "cased.jsonl": (
            b'{"h": [{"Accept": "a"}], "j": {"a": 1, "A": 2}}\n{"H": [{"accept": "b"}]}\n',
            {"h": [[{"Accept": "a"}], [{"Accept": "b"}]], "j": ['{"a":1,"A":2}', None]},
        ),
    }
    for name, (content, _) in files.items():
        project.write(f"tables/raw/{name}", content)
    project.run()
    for name, (_, columns) in files.items():
        assert project.arrow(f"raw.{name.split('.')[0]}").to_pydict() == columns


def test_parquet_of_pandas_and_of_warehouses(project):
    periods = {
        unit: pd.period_range("1969-12-20", periods=3, freq=unit) for unit in ["Y", "Q", "M", "W", "h"]
    }
    frame = pd.DataFrame(periods, index=pd.RangeIndex(2030, 2020, -4, name="year"))
    frame.to_parquet(project.write("tables/raw/t.parquet", b""))
    small, huge = [decimal.Decimal("-0.25"), None, decimal.Decimal(100)], [decimal.Decimal(10**45), None, 0]
    wide = {"small": pa.array(small, pa.decimal256(76, 38)), "huge": pa.array(huge, pa.decimal256(76, 2))}
    project.parquet("tables/raw/u.parquet", pa.table(wide))
    project.run()
    read = project.arrow("raw.t").to_pydict()
    assert read.pop("year") == [2030, 2026, 2022]
    assert read.pop("h") == [dt.datetime(1969, 12, 20, hour) for hour in range(3)]
    assert read == {unit: [period.start_time.date() for period in periods[unit]] for unit in read}
    assert project.arrow("raw.u").to_pydict() == {"small": small, "huge": [str(10**45), None, "0"]}


def test_totals_and_repeated_headers_are_not_taken_for_data(project):
    files = {
        "middle": ("shop,n\na,1\nb,2\nSubtotal,3\nc,4\n", 4, "footer"),
        "groups": ('area;shop;n\nE;a;1,5\nE;b;2\nE;"E Total";3,5\nW;c;4\n', 4, "footer"),
        "unlabelled": ("shop,n\na,1\nb,2\nc,4\n,7\n", 5, "footer"),
        "joined": ("shop,n\na,x\nb,y\nshop,n\nc,z\n", 4, "repeated_header"),
    }
    for name, (text, _, _) in files.items():
        project.write(f"tables/raw/{name}.csv", text)
    project.write("tables/raw/firms.csv", "shop,n\na,1\nTotal,9\nc,4\n")
    with xlsxwriter.Workbook(project.write("tables/raw/sheet.xlsx", b"")) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["shop", "n"], ["a", 1], ["b", 2], ["both"], ["c", 4]]):
            sheet.write_row(number, 0, row)
        sheet.write_formula("B4", "SUM(B2:B3)", None, 3)
    with xlsxwriter.Workbook(project.write("tables/raw/top.xlsx", b"")) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["shop", "n"], ["all"], ["a", 1], ["b", 2], ["c", 4]]):
            sheet.write_row(number, 0, row)
        sheet.write_formula("B2", "SUM(B3:B5)", None, 7)
    found = errors(project)
    assert "row 4" in found.pop("sheet")["message"]
    assert "row 2" in found.pop("top")["message"]
    assert {name: error["location"]["line"] for name, error in found.items()} == {
        name: line for name, (_, line, _) in files.items()
    }
    keys = {name: key for name, (_, _, key) in files.items()} | {"sheet": "footer", "top": "footer"}
    project.write(
        "tablemill.toml", "".join(f'[sources."raw.{name}"]\n{key} = true\n' for name, key in keys.items())
    )
    project.run()
    for name in keys:
        assert project.arrow(f"raw.{name}")["shop"].to_pylist() == ["a", "b", "c"]


def test_input_past_a_limit_is_refused(project):
    endless = gzip.compress(b'{"a":"') + gzip.compress(b"x" * 2**20) * 5000 + gzip.compress(b'"}')
    project.write("tables/raw/value.jsonl.gz", endless)
    project.write("tables/raw/bomb.csv.zst", pa.compress(b"1\n" * 2**22, "zstd", asbytes=True) * 1000)
    found = errors(project)
    assert found["value"]["message"] == "a record is longer than 32 MiB"
    assert found["bomb"]["message"].startswith("the file unpacks to more than")
