"""Files in each format, and sources that are read only where they changed."""

import csv
import gzip
import io
import json
import random

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from systems import configure, parquet, toml
from test_kinds import EXPECTED, TYPED, by_id, people
from test_spark import CONF, cluster  # noqa: F401

READERS = {
    "a.parquet": lambda data: pq.read_table(io.BytesIO(data)).to_pylist(),
    "a.avro": lambda data: list(fastavro.reader(io.BytesIO(data))),
    "a.jsonl": lambda data: [json.loads(line) for line in data.splitlines()],
    "a.csv": lambda data: list(csv.DictReader(io.StringIO(data.decode(), newline=""))),
    "a.tsv.gz": lambda data: list(
        csv.DictReader(io.StringIO(gzip.decompress(data).decode(), newline=""), delimiter="\t")
    ),
}


def delivering(project, query, *paths):
    project.write(
        "tables/a/t.sql",
        f"--| deliver = {toml([{'connection': 'it', 'path': path} for path in paths])}\n{query}",
    )


def sources(*paths):
    return {f"raw.t{number}": {"connection": "it", "path": path} for number, path in enumerate(paths)}


@pytest.mark.parametrize("kind", ["disk", "azure", "s3", "gcs"])
def test_every_format_goes_out_and_comes_back(kind, make, project, other):
    store, chance = make(kind), random.Random(6)
    texts = [
        "".join(chance.choices("ab ,;\t\"'\\\n\ré🙂", k=chance.randrange(1, 9))) + "." for _ in range(200)
    ]
    rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
    paths = [f"é +&=#%20/{name}" for name in READERS]
    configure(project, store.settings)
    project.parquet("tables/raw/a.parquet", pa.Table.from_pylist(rows))
    delivering(project, "from raw.a", *paths)
    project.run()
    assert store.names() == sorted(paths)
    for path, read in zip(paths, READERS.values(), strict=True):
        assert [row | {"id": int(row["id"])} for row in read(store.get(path))] == rows
    configure(other, store.settings, sources(*paths))
    other.run()
    assert [by_id(other.arrow(table).select(["id", "text"])) for table in sources(*paths)] == [rows] * len(
        paths
    )


def test_values_keep_their_types_in_avro_and_their_digits_in_text(make, project, other):
    store = make("disk")
    configure(project, store.settings)
    nested = "[1, null] as list, {'a': [1.5::double]} as record, map {'k': 1} as pairs"
    nested += ", interval '1 month 2 microseconds' as span"
    delivering(project, f"select *, {nested}, 'nan'::double as odd from ({TYPED}) order by id", *READERS)
    project.write(
        "tables/a/none.sql",
        '--| deliver = { connection = "it", path = "none.avro" }\nselect 1 as id where false',
    )
    project.run()
    more = {"list": [1, None], "record": {"a": [1.5]}, "pairs": {"k": 1}, "span": "1 month 00:00:00.000002"}
    avro = READERS["a.avro"](store.get("a.avro"))
    assert [{name: value for name, value in row.items() if name != "odd"} for row in avro] == [
        row | more for row in EXPECTED
    ]
    lines = store.get("a.jsonl").decode().splitlines()
    assert '"unsigned":18446744073709551615,"ratio":0.1,"money":-12345678901234.50,' in lines[0]
    assert json.loads(lines[0]).items() >= (more | {"odd": "nan", "blank": ""}).items()
    assert b',"",' in store.get("a.csv")
    assert json.loads(READERS["a.csv"](store.get("a.csv"))[0]["record"]) == {"a": [1.5]}
    configure(other, store.settings, sources("a.avro", "none.avro"))
    other.run()
    assert by_id(other.arrow("raw.t0").select(list(EXPECTED[0]))) == EXPECTED
    assert other.types("raw.t1") == {"id": "int32"}


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_an_avro_file_is_a_table_and_a_damaged_one_an_error(codec, project):
    schema = {"type": "record", "name": "r", "fields": [{"name": "id", "type": ["long", "null"]}]}
    fastavro.writer(sink := io.BytesIO(), schema, [{"id": number} for number in range(20_000)], codec)
    project.write("tables/raw/a.avro", sink.getvalue())
    project.run()
    assert project.rows("select count(*), max(id) from raw.a") == [(20_000, 19_999)]
    for damaged in (sink.getvalue()[:-100], sink.getvalue()[:20], b"id\n1\n"):
        project.write("tables/raw/a.avro", damaged)
        assert "Avro" in project.error()


@pytest.mark.parametrize("kind", ["azure", "s3", "gcs"])
def test_parquet_goes_out_in_chunks_without_being_decoded(kind, make, project, other):
    store, chance = make(kind), random.Random(6)
    parts = [parquet(pa.table({"noise": [chance.randbytes(1000) for _ in range(9000)]})) for _ in range(2)]
    for number, part in enumerate(parts):
        project.write(f"tables/raw/a/{number}.parquet", part)
    configure(project, store.settings, {"raw.a": {"deliver": [{"connection": "it", "path": "a.parquet"}]}})
    project.run()
    joined = store.get("a.parquet")
    assert all(part[4:8_000_000] in joined for part in parts)
    expected = pa.concat_tables(pq.read_table(io.BytesIO(part)) for part in parts)
    assert pq.read_table(io.BytesIO(joined)) == expected
    configure(other, store.settings, sources("a.parquet"))
    other.run()
    assert other.arrow("raw.t0") == expected


def test_parts_from_different_writers_make_one_file(make, project):
    store = make("disk")
    project.parquet("tables/raw/a/1.parquet", pa.table({"id": [1], "tags": [["x"]]}))
    required = pa.schema([pa.field("id", pa.int64(), nullable=False), ("tags", pa.list_(pa.string()))])
    project.parquet("tables/raw/a/2.parquet", pa.table({"id": [2], "tags": [["y"]]}, required))
    configure(project, store.settings, {"raw.a": {"deliver": [{"connection": "it", "path": "a.parquet"}]}})
    project.run()
    assert READERS["a.parquet"](store.get("a.parquet")) == [
        {"id": 1, "tags": ["x"]},
        {"id": 2, "tags": ["y"]},
    ]


def test_only_new_and_changed_objects_are_downloaded(make, project):
    store = make("gcs")

    def run():
        store.mock.downloads.clear()
        return project.run()["raw.t0"], sorted(store.mock.downloads)

    for name in (
        "in/day=1/a.csv",
        "in/day=2/a.csv",
        "in/_temporary/a.csv",
        "in/day=2/a.txt",
        "inner/day=1/a.csv",
    ):
        store.put(name, b"id\n1\n")
    configure(project, store.settings, sources("in/*/*.csv"))
    assert run() == ("built", ["in/day=1/a.csv", "in/day=2/a.csv"])
    assert run() == ("unchanged", [])
    store.put("in/day=0/a.csv", b"id\n3\n")
    assert project.json("plan")["steps"][0]["reason"] == "`it:in/*/*.csv` changed"
    assert run() == ("incremental", ["in/day=0/a.csv"])
    store.put("in/day=1/a.csv", b"id\n4\n")
    del store.mock.objects["in/day=2/a.csv"]
    assert run() == ("built", ["in/day=1/a.csv"])
    assert project.rows("select id, day from raw.t0 order by id") == [(3, 0), (4, 1)]
    store.mock.objects.clear()
    assert "no data file matches" in project.error()


def test_others_files_in_a_folder_go_only_with_overwrite_and_only_if_they_are_data(make, project):
    system = make("files on disk")
    configure(project, system.settings, {"raw.a": {"deliver": [system.target("a")]}})
    project.write("tables/raw/a.csv", "id\n1\n")
    project.run()
    system.add("a", people(7))
    project.write("tables/raw/a.csv", "id\n2\n")
    assert "Tablemill did not create it" in project.call("run", code=1).stderr
    assert len(system.names()) == 2
    system.store.put("a/notes.md", b"no data")
    configure(project, system.settings, {"raw.a": {"deliver": [system.target("a", overwrite=True)]}})
    project.run()
    assert system.names() == ["a/notes.md", "a/part-00000.parquet"]


def test_the_store_keeps_its_files_in_a_bucket_and_works_through_a_cache(make, project):
    store = make("azure")
    configure(
        project,
        store.settings,
        more=f'store = {{ data = "{store.settings["url"]}/shop", cache = "0.001kB" }}',
    )
    project.write("tables/raw/a/1.csv", "id\n1\n")
    project.write("tables/raw/notes/n.txt", "hello")
    code = """
        @tm.transform(inputs={"a": "raw.a", "notes": "raw.notes"})
        def both(a, notes: tm.Files):
            return a.assign(note=notes.open("n.txt").read())
    """
    project.python("tables/b/steps.py", code)
    project.run()
    assert list(project.root.glob(".tablemill/data/??/*")) == []
    project.write("tables/raw/a/2.csv", "id\n2\n")
    assert project.run()["raw.a"] == "incremental"
    assert project.rows("from b.both") == [(1, "hello"), (2, "hello")]
    store.put(unknown := store.names()[0].rsplit("/", 2)[0] + "/ab/ab00000000000000.parquet", b"a copy's")
    before = store.names()
    assert project.json("gc", "--keep", "0s")["files"] == 1
    assert len(store.names()) == len(before) - 1 and unknown in store.names()
    project.run()
    assert project.rows("from b.both") == [(1, "hello"), (2, "hello")]


def test_a_spark_cluster_reads_and_writes_the_stores_files_where_they_are_kept(make, project, cluster):  # noqa: F811
    store = make("disk")
    more = 'store = { data = { connection = "it", path = "shop" }, cache = "0.001kB" }\n'
    more += f'[spark]\nremote = "{cluster}"\n{CONF}'
    configure(project, store.settings, more=more)
    project.write("tables/a/plain.sql", "select 1 as id")
    project.write("tables/a/converted.sql", "select 1 as id, timestamp_ns '2024-01-01' as at")
    project.run()
    plain = "select *, input_file_name() as file from a.plain"
    query = f"select id, year(at) as year, file from ({plain}) join a.converted using (id)"
    project.write("tables/a/joined.sql", f'--| engine = "spark"\n{query}')
    project.run()
    [(_, year, file)] = project.rows("from a.joined")
    assert year == 2024 and file.startswith(f"{store.settings['url']}/shop/")
    project.call("gc")
    assert len(store.names()) == 3
