"""BigQuery, through Google's client."""

import contextlib
import itertools
import json
import uuid
from typing import Any

import google.auth
import pyarrow as pa
from google.api_core.exceptions import NotFound
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from google.oauth2.credentials import Credentials

from tablemill.connectors import MARK, Place, save

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_JOB_LABEL = f"{MARK}_job"
# The library's own patience is ten minutes. Here the next run tries again.
_RETRY = bigquery.DEFAULT_RETRY.with_timeout(20)


def _credentials(place: Place) -> Any:
    auth: Any = google.auth
    if place["service_account_key"]:
        return auth.load_credentials_from_dict(json.loads(place["service_account_key"]), _SCOPES)[0]
    if place["token"]:
        return Credentials(place["token"])  # type: ignore[no-untyped-call]
    return auth.default(_SCOPES)[0] if place["identity"] == "machine" else AnonymousCredentials()  # type: ignore[no-untyped-call]


def _client(place: Place) -> bigquery.Client:
    options = {"api_endpoint": place["endpoint"]} if place["endpoint"] else None
    return bigquery.Client(
        place["project"], _credentials(place), location=place["location"], client_options=options
    )


def _storage_client(place: Place) -> Any:
    """The fast way to read. It has an address of its own, so a private `endpoint` does not imply it."""
    import grpc
    from google.cloud.bigquery_storage import BigQueryReadClient

    client: Any = BigQueryReadClient
    if not (endpoint := place["storage_endpoint"]):
        return None if place["endpoint"] else client(credentials=_credentials(place))
    if endpoint.startswith("http://"):
        channel = grpc.insecure_channel(endpoint.removeprefix("http://"))
        return client(transport=client.get_transport_class("grpc")(channel=channel))
    return client(credentials=_credentials(place), client_options={"api_endpoint": endpoint})


def _reference(place: Place) -> bigquery.TableReference:
    project, dataset, table = place["table"]
    return bigquery.DatasetReference(project, dataset).table(table)


def _find(client: bigquery.Client, place: Place) -> bigquery.Table | None:
    try:
        return client.get_table(_reference(place), retry=_RETRY)
    except NotFound:
        return None


def _query(client: bigquery.Client, query: str) -> Any:
    return client.query(query, retry=_RETRY, job_retry=None).result()


def probe(place: Place, query: str) -> None:
    _query(_client(place), query)


def fetch(place: Place, query: str, whole: bool, path: str) -> None:
    client = _client(place)
    table = _find(client, place) if whole and "table" in place else None
    # Listing a table's rows costs less than a query for them.
    rows = client.list_rows(table) if table and table.table_type == "TABLE" else _query(client, query)
    batches = iter(rows.to_arrow_iterable(_storage_client(place), max_queue_size=4))
    first = next(batches, None)
    # Without rows, only the library's own table of types says what they would be.
    helpers: Any = bigquery._pandas_helpers
    given = first.schema if first is not None else helpers.bq_to_arrow_schema(rows.schema)
    schema = pa.schema([_typed(field, declared) for field, declared in zip(given, rows.schema, strict=True)])
    save(path, schema, itertools.chain([] if first is None else [first], batches))


def _typed(field: pa.Field, declared: bigquery.SchemaField) -> pa.Field:
    """Decimals arrive with the most digits that their type can have, and not those that the column has."""
    is_narrower = pa.types.is_decimal(field.type) and declared.precision and declared.precision <= 38
    return pa.field(
        field.name, pa.decimal128(declared.precision, declared.scale or 0) if is_narrower else field.type
    )


def inspect(place: Place) -> dict[str, Any] | None:
    client = _client(place)
    if (table := _find(client, place)) is None:
        return None
    if job := table.labels.get(_JOB_LABEL):
        # It may have outlived the process that started it. How it ended does not matter, only that it has.
        with contextlib.suppress(NotFound):
            load: Any = client.get_job(job, location=table.location, retry=_RETRY)
            load.exception()
    return {"mark": table.labels.get(MARK), "rows": table.num_rows}


def write(place: Place, path: str, fields: list[Any], append: bool, mark: str, unsure: str) -> None:
    client, reference = _client(place), _reference(place)
    schema = [bigquery.SchemaField.from_api_repr(field) for field in fields]
    job = f"{MARK}_{uuid.uuid4().hex}"
    if _find(client, place):
        _label(client, reference, {MARK: unsure, _JOB_LABEL: job})
    else:
        dataset = bigquery.DatasetReference(reference.project, reference.dataset_id)
        try:
            client.get_dataset(dataset, retry=_RETRY)
        except NotFound:
            client.create_dataset(dataset, exists_ok=True, retry=_RETRY)
        table = bigquery.Table(reference, schema)
        table.labels = {MARK: unsure, _JOB_LABEL: job}
        client.create_table(table, retry=_RETRY)
    config = bigquery.LoadJobConfig(schema=schema, source_format="PARQUET")
    config.write_disposition = "WRITE_APPEND" if append else "WRITE_TRUNCATE"
    config.decimal_target_types = ["NUMERIC", "BIGNUMERIC"]
    config.parquet_options = bigquery.ParquetOptions.from_api_repr({"enableListInference": True})
    with open(path, "rb") as file:
        client.load_table_from_file(file, reference, job_id=job, job_config=config).result()
    _label(client, reference, {MARK: mark, _JOB_LABEL: ""})


def _label(client: bigquery.Client, reference: bigquery.TableReference, labels: dict[str, str]) -> None:
    table = bigquery.Table(reference)
    table.labels = labels
    client.update_table(table, ["labels"], retry=_RETRY)


def remove(place: Place) -> None:
    _client(place).delete_table(_reference(place), retry=_RETRY)
