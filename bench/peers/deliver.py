"""Each kind's own client: `deliver.py KIND SETTINGS prepare | send FILE | fetch FILE | size TABLE`."""

import json
import sys
from importlib import import_module
from typing import Any

AT_ONCE = 8


def batches(file: str) -> Any:
    parquet = import_module("pyarrow.parquet").ParquetFile(file)
    return import_module("pyarrow").RecordBatchReader.from_batches(
        parquet.schema_arrow, parquet.iter_batches()
    )


def save(rows: Any, file: str) -> None:
    with import_module("pyarrow.parquet").ParquetWriter(file, rows.schema) as writer:
        for batch in rows:
            writer.write(batch)


def azure(settings: dict[str, str], action: str, subject: str) -> Any:
    keys = {key: settings[key] for key in ("account_name", "account_key")}
    container = import_module("azure.storage.blob").ContainerClient(settings["endpoint"], "bench", keys)
    if action == "prepare":
        return container.create_container()
    if action == "size":
        return container.get_blob_client(f"{subject}.parquet").get_blob_properties().size
    if action == "fetch":
        with open(subject, "wb") as fetched:
            return container.download_blob("ours.parquet", max_concurrency=AT_ONCE).readinto(fetched)
    with open(subject, "rb") as file:
        return container.upload_blob("theirs.parquet", file, max_concurrency=AT_ONCE)


def s3(settings: dict[str, str], action: str, subject: str) -> Any:
    keys = {f"aws_{key}": settings[key] for key in ("access_key_id", "secret_access_key")}
    client = import_module("boto3").client("s3", "us-east-1", endpoint_url=settings["endpoint"], **keys)
    if action == "prepare":
        client.create_bucket(Bucket="bench")
        # A new server holds up one of its first writes for seconds, which neither side should pay for.
        return [
            client.put_object(Bucket="bench", Key=f"early{turn}", Body=bytes(1 << 20)) for turn in range(20)
        ]
    if action == "size":
        return client.head_object(Bucket="bench", Key=f"{subject}.parquet")["ContentLength"]
    if action == "fetch":
        return client.download_file("bench", "ours.parquet", subject)
    return client.upload_file(subject, "bench", "theirs.parquet")


def delta(settings: dict[str, str], action: str, subject: str) -> Any:
    deltalake = import_module("deltalake")
    if action == "size":
        return deltalake.DeltaTable(f"{settings['url']}/{subject}").count()
    if action == "fetch":
        table = deltalake.DeltaTable(f"{settings['url']}/ours")
        return save(table.to_pyarrow_dataset().scanner().to_reader(), subject)
    return action == "send" and deltalake.write_deltalake(f"{settings['url']}/theirs", batches(subject))


def iceberg(settings: dict[str, str], action: str, subject: str) -> Any:
    catalog = import_module("pyiceberg.catalog").load_catalog("default", **settings | {"type": "sql"})
    if action == "prepare":
        return catalog.create_namespace("bench")
    if action == "size":
        return catalog.load_table(f"bench.{subject}").scan().count()
    if action == "fetch":
        return save(catalog.load_table("bench.ours").scan().to_arrow_batch_reader(), subject)
    rows = batches(subject)
    return catalog.create_table("bench.theirs", rows.schema).append(rows)


def postgres(settings: dict[str, str], action: str, subject: str) -> Any:
    driver = import_module("adbc_driver_postgresql.dbapi")
    with driver.connect(settings["url"], autocommit=True) as database, database.cursor() as cursor:
        if action == "size":
            return cursor.execute(f"select count(*), sum(length(note)) from {subject}").fetchone()
        if action == "fetch":
            return save(cursor.execute("select * from ours").fetch_record_batch(), subject)
        return action == "send" and cursor.adbc_ingest("theirs", batches(subject))


if __name__ == "__main__":
    kind, given, verb, *rest = sys.argv[1:]
    print(globals()[kind](json.loads(given), verb, "".join(rest)))
