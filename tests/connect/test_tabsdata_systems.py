"""Tabsdata functions against each system, and an export set up by hand and by an assistant."""

import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from servers import AZURE_ACCOUNT, AZURE_KEY
from serving import Server, assistant
from support import wait_until
from systems import configure

EXPORT = """
from tabsdatak.api import subscriber, TableFrameSpec
from tabsdatak.conn.azureblob import AzureBlobDest


@subscriber(
  destination=AzureBlobDest(
      paths=["departments_${EXEC_PLAN_TS}.parquet", "employees_${EXEC_PLAN_TS}.parquet"],
  ),
  input_tables=["hr/departments", "hr/employees"],
)
def write_files(
  departments: TableFrameSpec,
  employees: TableFrameSpec,
) -> tuple[TableFrameSpec, TableFrameSpec]:
  return (departments, employees)
"""
CONNECTION = """
kind: connectionDef
apiVersion: '1.0'
type: tabsdatak.conn.azureblob:AzureBlobDestConn
spec:
  container: {container}
  base_path: str:/hr
  credentials:
    kind: azureAccountKeyCredentials
    apiVersion: '1.0'
    type: tabsdatak.conn.common.types:AzureAccountKey
    spec:
      account_name: secret:{account}
      account_key: {key}
  conn_cfg:
    obstore.endpoint: {endpoint}
"""
COLLECTIONS = 'collections.into.connection = "it"\ncollections.back.connection = "it"'


def employees(project, count):
    project.write("tables/hr/employees.csv", "id\n" + "".join(f"{n}\n" for n in range(count)))


@pytest.mark.parametrize("way", ["by hand", "assistant, variable", "assistant, file"])
def test_an_export_to_azure_stays_current(project, make, tmp_path, way):
    azure = make("azure")
    project.write("tables/hr/departments.csv", "id\n1\n2\n")
    employees(project, 30)
    project.env["EXPORT_KEY"] = AZURE_KEY
    key = "$secret:EXPORT_KEY" if way == "by hand" else f"secret:{AZURE_KEY}"
    values = {"container": azure.client.container_name, "endpoint": azure.settings["endpoint"]}
    (file := tmp_path / "exports.yaml").write_text(
        CONNECTION.format(account=AZURE_ACCOUNT, key=key, **values)
    )
    if way == "by hand":
        project.write("tablemill.toml", f'[collections.exports]\nconnection = "{file}"')
        project.call("connection", "check", "exports")
        project.write("tables/exports/write_files.py", EXPORT)
        report = project.json("run")
    else:
        settings = azure.settings | {
            "url": f"{azure.settings['url']}/hr",
            "account_key": {"env": "EXPORT_KEY"},
        }
        given = {"file": str(file)} if way.endswith("file") else {"settings": settings}
        with assistant(project) as ask:
            [connection] = ask("add_connection", name="exports", collection="exports", **given)["connections"]
            assert connection["url"] == settings["url"]
            assert ask("check_connection", name="exports")["connected"]
            assert not ask("write_step", path="tables/exports/write_files.py", code=EXPORT)["errors"]
            report = ask("run", tables=["exports"])
        assert AZURE_KEY not in ask.heard + (project.root / "tablemill.toml").read_text()

    def rows(name):
        return pq.read_table(io.BytesIO(azure.get(name))).num_rows

    first = azure.names()
    assert re.fullmatch(
        r"hr/departments_([\d-]+T[\d:.]+\+00:00)\.parquet hr/employees_\1\.parquet", " ".join(first)
    )
    reported = sorted((sent["target"], sent["rows"], sent["bytes"]) for sent in report["deliveries"])
    assert reported == [(f"exports:{name[3:]}", rows(name), len(azure.get(name))) for name in first]
    assert list(map(rows, first)) == [2, 30]
    with Server(project) as server:
        server.settle()
        assert azure.names() == first
        employees(project, 31)
        wait_until(lambda: len(azure.names()) == 4)
    assert [rows(name) for name in azure.names() if name not in first] == [2, 31]


@pytest.mark.parametrize(
    ("store", "module", "prefix"),
    [("azure", "azureblob", "AzureBlob"), ("s3", "s3", "S3"), ("gcs", "gcs", "GCS")],
)
def test_files_go_out_and_come_back(project, make, store, module, prefix):
    configure(project, make(store).settings, more=COLLECTIONS)
    project.write("tables/raw/a.csv", "id,name\n1,ä\n2,\n")
    header = f"from tabsdatak.api import *\nfrom tabsdatak.conn.{module} import *\n"
    project.write(
        "tables/into/f.py",
        header + f"@subscriber({prefix}Dest(paths=['d/a.pq']), ['raw/a'])\ndef f(a): return a",
    )
    project.run()
    project.write(
        "tables/back/f.py", header + f"@publisher({prefix}Src(paths=['d/*.pq']), ['a'])\ndef f(a): return a"
    )
    project.run()
    assert project.rows("select id, name from back.a") == [(1, "ä"), (2, None)]
    [(url,)] = project.rows('select distinct "@td.file.path" from back.a')
    assert re.fullmatch(r"(az|s3|gs)://.+/d/a\.pq", url)


@pytest.mark.parametrize("name", ["Postgres", "Snowflake", "BigQuery", "Databricks"])
def test_tables_are_appended_to_or_replaced(project, make, name):
    system = make("databricks iceberg" if name == "Databricks" else name.lower())
    configure(project, system.settings, more=COLLECTIONS)
    code = f"from tabsdatak.api import *\nfrom tabsdatak.conn.{name.lower()} import {name}Dest\n"
    for mode in ("append", "replace"):
        destination = (
            f"{name}Dest(tables=[{system.locator(f't_{mode}')['table']!r}], if_table_exists={mode!r})"
        )
        code += f"@subscriber({destination}, ['raw/a'])\ndef {mode}(a): return a\n"
    project.write("tables/into/f.py", code)
    for n in (1, 2):
        project.write("tables/raw/a.csv", f"id\n{n}\n")
        project.run()
    assert sorted(row["id"] for row in system.read("t_append").to_pylist()) == [1, 2]
    assert system.read("t_replace").to_pylist() == [{"id": 2}]


def test_a_query_continues_from_saved_state(project, make):
    database = make("postgres")
    given = database.settings
    spec = {
        "uri": f"postgresql+psycopg://{given['host']}:{given['port']}/postgres",
        "credentials": {
            "spec": {"user": f"secret:{given['user']}", "password": f"secret:{given['password']}"}
        },
    }
    document = {"kind": "connectionDef", "type": "tabsdatak.conn.postgres:PostgresSrcConn", "spec": spec}
    project.write("crm.yaml", json.dumps(document))
    project.write("tablemill.toml", 'collections.crm.connection = "crm.yaml"')
    code = f"""
        from tabsdatak.api import TableFrameSpec, TrxCtx, publisher
        from tabsdatak.conn.postgres import PostgresSrc

        QUERY = "select id::int8, 1.50 as price from {database.schema}.t where id > :last and name <> :not_"

        @publisher(PostgresSrc(queries=[QUERY], initial_values={{"last": 0, "not_": "o'\\\\"}}), ["new"])
        def fetch(rows: TableFrameSpec, ctx: TrxCtx) -> TableFrameSpec:
            if top := rows.max_for("id"):
                ctx.set_attr("last", top["id"])
                return rows
    """
    project.write("tables/crm/fetch.py", code)
    for ids, names, expected in (
        ([1, 2], ["a", "o'\\"], [1]),
        ([3, 4], ["b", "c"], [3, 4]),
        ([], [], [3, 4]),
    ):
        database.add("t", pa.table({"id": pa.array(ids, pa.int64()), "name": pa.array(names, pa.string())}))
        project.run()
        assert project.rows("select id from crm.new order by id") == [(n,) for n in expected]
    assert project.types("crm.new")["price"].lower().startswith("decimal")


def test_serve_finds_a_new_version_of_an_external_source(project, make):
    azure = make("azure")
    azure.put("a.csv", b"n\n1\n")
    configure(project, azure.settings, {"raw.a": {"connection": "it", "path": "a.csv"}})
    project.write("tables/s/b.sql", "select n * 2 from raw.a")
    with Server(project, "--poll", "200ms") as server:
        server.expect("from s.b", 2)
        azure.put("a.csv", b"n\n4\n")
        server.expect("from s.b", 8)
