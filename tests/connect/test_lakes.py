"""What other writers do to Delta and Iceberg tables."""

import datetime as dt
import json
import random
import struct
import uuid
import zlib

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from systems import configure, parquet
from test_kinds import by_id, people

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def delete_rows(system, name, path, positions):
    """Commits a deletion vector, which `deltalake` reads and does not write."""
    log = system.store.root / name / "_delta_log"
    actions = [
        json.loads(line) for file in sorted(log.glob("*.json")) for line in file.read_text().splitlines()
    ]
    add = [action["add"] for action in actions if action.get("add", {}).get("path") == path][-1]
    bitmap = struct.pack(f"<IIHHI{len(positions)}H", 12346, 1, 0, len(positions) - 1, 16, *positions)
    data, key = struct.pack("<IQI", 1681511377, 1, 0) + bitmap, uuid.uuid4()
    framed = struct.pack(">BI", 1, len(data)) + data + struct.pack(">I", zlib.crc32(data))
    system.store.put(f"{name}/deletion_vector_{key}.bin", framed)
    encoded = "".join(
        Z85[word // 85**power % 85] for word in struct.unpack(">4I", key.bytes) for power in range(4, -1, -1)
    )
    vector = {
        "storageType": "u",
        "pathOrInlineDv": encoded,
        "offset": 1,
        "sizeInBytes": len(data),
        "cardinality": len(positions),
    }
    remove = {
        "path": path,
        "dataChange": True,
        "deletionTimestamp": 1,
        "deletionVector": add.get("deletionVector"),
    }
    commit = [{"remove": remove}, {"add": add | {"deletionVector": vector}}]
    (log / f"{system.open(name).version() + 1:020}.json").write_text("\n".join(map(json.dumps, commit)))


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_delta_is_read_with_its_deletion_vectors_partitions_and_column_mapping(mapping, make, project):
    system = make("delta on disk")
    rows = [
        {
            "id": number,
            "part": ["a/b é%20?", None][number % 2],
            "deep": {"items": [{"x": number}, None]} if number else None,
        }
        for number in range(8)
    ]
    features = {"delta.columnMapping.mode": mapping, "delta.enableDeletionVectors": "true"}
    system.add("t", pa.Table.from_pylist(rows), partition_by=["part"], configuration=features)
    configure(project, system.settings, {"raw.t": system.source("t")})
    project.run()
    assert by_id(project.arrow("raw.t")) == rows
    commit = map(json.loads, system.store.get(f"t/_delta_log/{0:020}.json").splitlines())
    [path] = [
        action["add"]["path"]
        for action in commit
        if any(action.get("add", {}).get("partitionValues", {}).values())
    ]
    for positions, left in [([1], [0, 1, 3, 4, 5, 6, 7]), ([1, 2], [0, 1, 3, 5, 6, 7])]:
        delete_rows(system, "t", path, positions)
        assert project.run() == {"raw.t": "built"}
        assert by_id(project.arrow("raw.t")) == [rows[number] for number in left] == by_id(system.read("t"))


@pytest.mark.parametrize("kind", ["delta on disk", "iceberg sql"])
def test_a_lake_is_read_only_where_it_changed(kind, make, project, tmp_path):
    system = make(kind)
    system.add("t", people(1, 2))
    configure(project, system.settings, {"raw.t": system.source("t")})
    project.run()
    [first] = [path for path in tmp_path.glob("*lake/**/*.parquet")]
    data = first.read_bytes()
    first.write_bytes(b"\0" * len(data))
    system.add("t", people(3, 4))
    assert project.run() == {"raw.t": "incremental"}
    first.write_bytes(data)
    system.open("t").delete("id = 3")
    assert project.run() == {"raw.t": "built"}
    assert project.rows("select id from raw.t order by id") == [(1,), (2,), (4,)]
    if kind == "iceberg sql":
        system.open("t").update_schema().rename_column("name", "title").commit()
    else:
        write_deltalake(
            system.open("t"), pa.table({"id": [5], "title": ["n5"]}), mode="append", schema_mode="merge"
        )
    project.run()
    assert by_id(project.arrow("raw.t")) == by_id(system.read("t"))


@pytest.mark.parametrize("kind", ["delta on disk", "iceberg sql"])
def test_nested_values_survive_and_nanoseconds_are_refused(kind, make, project, other):
    system = make(kind)
    configure(project, system.settings, {"raw.t": {"deliver": [system.target("t")]}})
    kinds = {
        "id": pa.int64(),
        "list": pa.list_(pa.uint8()),
        "pairs": pa.map_(pa.string(), pa.int64()),
        "at": pa.timestamp("ns"),
    }
    rows = [
        {"id": 1, "list": [255, None], "pairs": [("k", 1)], "at": None},
        {"id": 2, "list": None, "pairs": None, "at": None},
    ]
    project.parquet("tables/raw/t/1.parquet", pa.Table.from_pylist(rows, pa.schema(kinds)))
    project.run()
    project.parquet("tables/raw/t/2.parquet", pa.Table.from_pylist([{"id": 3, "at": 1001}], pa.schema(kinds)))
    assert "column `at` holds 1970-01-01 00:00:00.000001001" in project.call("run", code=1).stderr
    configure(other, system.settings, {"raw.t": system.source("t")})
    other.run()
    assert by_id(other.arrow("raw.t")) == by_id(system.read("t")) == rows


def test_parquet_joins_a_delta_table_as_it_is_with_bounds_that_are_true(make, project):
    system, chance = make("delta on disk"), random.Random(6)
    configure(project, system.settings, {"raw.t": {"deliver": [system.target("t")]}})
    rows, files = [], []
    for number in range(3):
        ids = [chance.choice([None, chance.randrange(-(2**63), 2**63)]) for _ in range(40)]
        batch = [
            {"id": id, "day": dt.date(2020 + number, 1, chance.randint(1, 28)), "at": dt.datetime(2020, 1, 1)}
            for id in ids
        ]
        files.append(parquet(pa.Table.from_pylist(batch)))
        rows += batch
        project.write(f"tables/raw/t/{number}.parquet", files[-1])
        project.run()
    assert sorted(system.store.get(name) for name in system.names() if name.endswith(".parquet")) == sorted(
        files
    )
    table = system.open("t")
    assert "timestampNtz" in table.protocol().reader_features
    assert len(table.file_uris(file_pruning_predicate="day >= '2022-01-01'")) == 1
    for id in (row["id"] for row in rows[::7] if row["id"]):
        assert pa.table(table.scan(predicate=f"id = {id}")).num_rows == 1
    assert pa.table(table.scan(predicate="id is null")).num_rows == sum(row["id"] is None for row in rows)


@pytest.mark.parametrize("kind", ["delta on disk", "iceberg sql"])
def test_a_partitioned_table_of_someone_elses_stays_partitioned(kind, make, project):
    system = make(kind)
    if kind == "iceberg sql":
        system.add("t", people(1))
        system.open("t").update_spec().add_identity("name").commit()
    else:
        system.add("t", people(1), partition_by=["name"])
    configure(project, system.settings, {"raw.t": {"deliver": [system.target("t", overwrite=True)]}})
    for number in (2, 3):
        project.parquet(f"tables/raw/t/{number}.parquet", people(number))
        project.run()
    assert system.rows("t") == [(2, "n2"), (3, "n3")]
    assert list(project.root.parent.glob("*lake/**/name=n3/*.parquet"))


@pytest.mark.parametrize("kind", ["delta on disk", "iceberg sql"])
def test_files_that_frames_wrote_in_their_own_types_arrive_the_same(kind, make, project):
    system, moment = make(kind), dt.datetime(2024, 3, 31, 1, 30, tzinfo=dt.UTC)
    tables = {
        "coarse": {"at": pa.array([moment], pa.timestamp("ms", "Europe/Paris"))},
        "roomy": {
            "at": pa.array([moment], pa.timestamp("us", "Europe/Paris")),
            "level": pa.array(["a"]).dictionary_encode(),
            "words": pa.array([["b"]], pa.large_list(pa.large_string())),
        },
    }
    for name, columns in tables.items():
        project.parquet(f"tables/raw/{name}.parquet", pa.table(columns))
    configure(project, system.settings, {f"raw.{name}": {"deliver": system.target(name)} for name in tables})
    project.run()
    assert [system.rows(name) for name in tables] == [[(moment,)], [(moment, "a", ["b"])]]
