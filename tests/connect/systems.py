"""Each kind of external table: how a project names it, and how its own client reads and writes it."""

import io
import json
import uuid
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from servers import AZURE_ACCOUNT, AZURE_KEY, HOST, POSTGRES_PASSWORD, S3_KEY, S3_SECRET


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(inner)}" for key, inner in value.items()) + " }"
    return (
        f"[{', '.join(map(toml, value))}]"
        if isinstance(value, list)
        else json.dumps(value, ensure_ascii=False)
    )


def configure(project, settings, sources=None, more=""):
    """Gives the project the connection `it`."""
    project.write(
        "tablemill.toml", f"connections.it = {toml(settings)}\nsources = {toml(sources or {})}\n{more}"
    )


def unique():
    return f"t{uuid.uuid4().hex[:10]}"


def parquet(table):
    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


class Folder:
    def __init__(self, root):
        self.root, self.settings, self.options = root, {"url": root.as_uri()}, {}

    def names(self, prefix=""):
        paths = (str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file())
        return sorted(path for path in paths if path.startswith(prefix))

    def get(self, name):
        return (self.root / name).read_bytes()

    def put(self, name, data):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(data)


class Azure:
    def __init__(self, endpoint):
        from azure.storage.blob import ContainerClient

        self.client = ContainerClient(
            endpoint, unique(), {"account_name": AZURE_ACCOUNT, "account_key": AZURE_KEY}
        )
        self.client.create_container()
        self.options = {"endpoint": endpoint, "account_name": AZURE_ACCOUNT, "account_key": AZURE_KEY}
        self.settings = self.options | {"url": f"az://{self.client.container_name}"}

    def names(self, prefix=""):
        return sorted(self.client.list_blob_names(name_starts_with=prefix or None))

    def get(self, name):
        return self.client.download_blob(name).readall()

    def put(self, name, data):
        self.client.upload_blob(name, data, overwrite=True)


class S3:
    BUCKET = "lake"

    def __init__(self, endpoint):
        import boto3

        keys = {"aws_access_key_id": S3_KEY, "aws_secret_access_key": S3_SECRET}
        self.client, self.root = (
            boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys),
            f"{unique()}/",
        )
        if self.BUCKET not in [bucket["Name"] for bucket in self.client.list_buckets()["Buckets"]]:
            self.client.create_bucket(Bucket=self.BUCKET)
        self.options = {
            "endpoint": endpoint,
            "region": "us-east-1",
            "access_key_id": S3_KEY,
            "secret_access_key": S3_SECRET,
        }
        self.settings = self.options | {"url": f"s3://{self.BUCKET}/{self.root}"}

    def names(self, prefix=""):
        listing = self.client.list_objects_v2(Bucket=self.BUCKET, Prefix=self.root + prefix).get(
            "Contents", []
        )
        return sorted(
            entry["Key"].removeprefix(self.root) for entry in listing if not entry["Key"].endswith("/")
        )

    def get(self, name):
        return self.client.get_object(Bucket=self.BUCKET, Key=self.root + name)["Body"].read()

    def put(self, name, data):
        self.client.put_object(Bucket=self.BUCKET, Key=self.root + name, Body=data)


class Google:
    def __init__(self, mock, endpoint):
        self.mock, self.put = mock, mock.put
        self.options = {
            "service_account_key": json.dumps(json.loads(mock.account) | {"gcs_base_url": endpoint})
        }
        self.settings = {
            "url": f"gs://{mock.BUCKET}",
            "endpoint": endpoint,
            "service_account_key": mock.account,
        }

    def names(self, prefix=""):
        return sorted(name for name in self.mock.objects if name.startswith(prefix))

    def get(self, name):
        return self.mock.objects[name][0]


class System:
    """Each kind has `settings`, `locator`, `names`, `read`, and `add`, which may create the table."""

    is_database = False

    def target(self, name, **more):
        return self.source(name) | more

    def source(self, name, **more):
        return {"connection": "it"} | self.locator(name) | more

    def rows(self, name):
        return sorted(tuple(row.values()) for row in self.read(name).to_pylist())


class Files(System):
    def __init__(self, store):
        self.store, self.settings, self.names = store, store.settings, store.names

    def locator(self, name):
        return {"path": name, "format": "parquet"}

    def read(self, name):
        return pa.concat_tables(
            pq.read_table(io.BytesIO(self.store.get(file))) for file in self.store.names(f"{name}/")
        )

    def add(self, name, table):
        self.store.put(f"{name}/{unique()}.parquet", parquet(table))


class Delta(System):
    def __init__(self, store):
        self.store, self.settings, self.names = store, store.settings, store.names
        self.options = store.options | {"allow_http": "true"} if store.options else None

    def url(self, name):
        return f"{self.store.settings['url'].rstrip('/')}/{name}"

    def locator(self, name):
        return {"path": name, "format": "delta"}

    def open(self, name):
        from deltalake import DeltaTable

        return DeltaTable(self.url(name), storage_options=self.options)

    def read(self, name):
        return pa.table(self.open(name).scan())

    def add(self, name, table, **options):
        from deltalake import write_deltalake

        write_deltalake(self.url(name), table, mode="append", storage_options=self.options, **options)


class Iceberg(System):
    def __init__(self, properties):
        from pyiceberg.catalog import load_catalog

        self.catalog, self.namespace = load_catalog("default", **properties), unique()
        self.settings = properties | {"type": "iceberg"}

    @classmethod
    def rest(cls, s3, catalog):
        keys = {"s3.access-key-id": S3_KEY, "s3.secret-access-key": S3_SECRET}
        return cls(
            {"uri": catalog, "warehouse": "s3://warehouse/", "s3.endpoint": s3, "s3.region": "us-east-1"}
            | keys
        )

    def locator(self, name):
        return {"table": f"{self.namespace}.{name}"}

    def names(self):
        return self.catalog.list_tables(self.namespace)

    def open(self, name):
        return self.catalog.load_table((self.namespace, name))

    def read(self, name):
        return self.open(name).scan().to_arrow()

    def add(self, name, table):
        self.catalog.create_namespace_if_not_exists(self.namespace)
        if not self.catalog.table_exists((self.namespace, name)):
            self.catalog.create_table((self.namespace, name), table.schema)
        self.open(name).append(table)


class Databricks(System):
    def __init__(self, mock, host, s3, lake):
        self.mock, self.lake, self.schema = mock, lake, getattr(lake, "namespace", "mart")
        self.settings = {
            "type": "databricks",
            "host": host,
            "token": mock.TOKEN,
            "endpoint": s3,
            "region": "us-east-1",
        }

    def locator(self, name):
        return {"table": f"main.{self.schema}.{name}"} | (
            {"format": "iceberg"} if isinstance(self.lake, Iceberg) else {}
        )

    def target(self, name, **more):
        return super().target(name, **more) | (
            {"location": self.lake.url(name)} if isinstance(self.lake, Delta) else {}
        )

    def names(self):
        return [*self.mock.tables, *self.lake.names()]

    def read(self, name):
        assert isinstance(self.lake, Iceberg) or self.locator(name)["table"] in self.mock.tables
        return self.lake.read(name)

    def add(self, name, table):
        self.lake.add(name, table)
        if isinstance(self.lake, Delta):
            self.mock.register(self.locator(name)["table"], self.lake.url(name))


class Database(System):
    is_database = True

    def locator(self, name):
        return {"table": f"{self.schema}.{name}"}

    def names(self):
        query = "select table_name from information_schema.tables where lower(table_schema) = %s"
        return sorted(self.execute(query, [self.schema]).fetchall())

    def read(self, name):
        cursor = self.execute(f"select * from {self.schema}.{name}")
        names = [column[0].lower() for column in cursor.description]
        return Rows([dict(zip(names, row, strict=True)) for row in cursor.fetchall()])

    def add(self, name, table):
        kinds = {pa.int64(): "bigint", pa.string(): "varchar", pa.timestamp("us", "UTC"): "timestamptz"}
        columns = ", ".join(f"{field.name} {kinds[field.type]}" for field in table.schema)
        self.execute(f"create schema if not exists {self.schema}")
        self.execute(f"create table if not exists {self.schema}.{name} ({columns})")
        for row in table.to_pylist():
            self.execute(
                f"insert into {self.schema}.{name} values ({', '.join(['%s'] * len(row))})",
                list(row.values()),
            )


class Rows(list):
    """What a client without Arrow read."""

    def to_pylist(self):
        return self


class Postgres(Database):
    def __init__(self, port):
        import psycopg

        keys = {"host": HOST, "port": port, "user": "tester", "password": POSTGRES_PASSWORD}
        self.client, self.schema = psycopg.connect(**keys, dbname="postgres", autocommit=True), unique()
        self.settings, self.execute = keys | {"type": "postgres", "database": "postgres"}, self.client.execute


class Snowflake(Database):
    def __init__(self, port):
        import snowflake.connector

        keys = {
            "host": HOST,
            "port": port,
            "protocol": "http",
            "account": "fakesnow",
            "database": "SHOP",
            "schema": "PUBLIC",
        }
        keys |= {"user": "fake", "password": "snow-password"}
        quiet = {
            "platform_detection_timeout_seconds": 0,
            "session_parameters": {"CLIENT_OUT_OF_BAND_TELEMETRY_ENABLED": False},
        }
        self.client, self.schema = snowflake.connector.connect(**keys, **quiet, network_timeout=20), unique()
        self.settings = keys | {"type": "snowflake", "request_timeout": "20s"}

    def execute(self, *arguments):
        return self.client.cursor().execute(*arguments)


class BigQuery(Database):
    def __init__(self, rest, storage):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import bigquery

        self.client = bigquery.Client("acme", AnonymousCredentials(), client_options={"api_endpoint": rest})
        self.settings = {"type": "bigquery", "project": "acme", "identity": "anonymous", "endpoint": rest}
        self.settings["storage_endpoint"], self.schema = f"http://{storage}", unique()

    def execute(self, query):
        return self.client.query(query).result()

    def names(self):
        return [table.table_id for table in self.client.list_tables(self.schema)]

    def read(self, name):
        return self.client.list_rows(f"{self.schema}.{name}").to_arrow(create_bqstorage_client=False)

    def add(self, name, table):
        from google.cloud import bigquery

        kinds = {pa.int64(): "INTEGER", pa.string(): "STRING", pa.timestamp("us", "UTC"): "TIMESTAMP"}
        schema = [bigquery.SchemaField(field.name, kinds[field.type]) for field in table.schema]
        config = bigquery.LoadJobConfig(
            schema=schema, source_format="PARQUET", write_disposition="WRITE_APPEND"
        )
        self.client.create_dataset(self.schema, exists_ok=True)
        self.client.load_table_from_file(
            io.BytesIO(parquet(table)), f"{self.schema}.{name}", job_config=config
        ).result()


def port_of(address):
    return urlsplit(address).port
