"""Secrets stay out of sight, and a connection signs in as whom it says."""

import base64
import datetime as dt
import gzip
import json
import os
import pty
import stat
import subprocess
import termios
from urllib.parse import parse_qs

import mocks
import pytest
from servers import AZURE_ACCOUNT, AZURE_KEY, HOST, S3_KEY, S3_SECRET, free_ports
from support import wait_until
from systems import configure, port_of

SECRET = "hunter2/ß+long"


def set_secret(project, name, value, *arguments):
    process = project.start("secret", "set", name, *arguments, stdin=subprocess.PIPE)
    output = "".join(process.communicate(f"{value}\n"))
    assert process.returncode == 0 and value not in output, output


def causes(project, code=1):
    return [
        (finding["access"], finding["cause"]) for finding in project.json("connection", "check", code=code)
    ]


def everything_kept(project):
    return b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())


def test_a_secret_is_its_users_alone_and_the_narrowest_wins(project, other, tmp_path):
    step = """
        import pyarrow as pa

        @tm.transform
        def size(ctx: tm.Context):
            return pa.table({"n": [len(ctx.secrets["API-key"])]})
    """
    for each in (project, other):
        each.write("tablemill.toml", "[env.prod]")
        each.python("tables/a/steps.py", step)

    def size(project, *arguments):
        project.run(*arguments)
        return project.rows("from a.size", *arguments)[0][0]

    assert "the secret `api_key` is not set" in project.error()
    for value, scope in [("x" * 6, ["--global"]), ("x" * 7, []), ("x" * 8, ["--env", "prod"])]:
        set_secret(project, "api_key", value, *scope)
    assert [size(other), size(project), size(project, "--env", "prod")] == [6, 7, 8]
    other.env["TABLEMILL_SECRET_API_KEY"] = "x" * 9
    assert size(other) == 9
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "config/tablemill").rglob("*")} == {
        0o600,
        0o700,
    }
    assert b"x" * 6 not in everything_kept(project)
    project.call("secret", "rm", "api_key")
    assert (size(project), project.json("secret", "ls")) == (6, ["api_key"])


def test_a_prompt_does_not_echo(project):
    ours, theirs = pty.openpty()
    process = project.start("secret", "set", "typed", stdin=theirs, stderr=theirs)
    wait_until(lambda: not termios.tcgetattr(theirs)[3] & termios.ECHO)
    os.write(ours, b"not-shown\n")
    assert process.wait(60) == 0
    assert b"not-shown" not in os.read(ours, 1000)
    assert project.json("secret", "ls") == ["typed"]


def test_no_secret_reaches_a_print_an_error_a_log_or_a_table(project):
    set_secret(project, "token", SECRET)
    project.env["LAKE_KEY"] = "from-the-environment"
    configure(project, {"url": "az://lake", "account_name": "a", "account_key": {"env": "LAKE_KEY"}})
    code = """
        import base64, os, subprocess, urllib.parse
        import pyarrow as pa

        print("on import", os.environ["LAKE_KEY"])

        @tm.transform(retries=1)
        def talker(ctx: tm.Context):
            token = ctx.secrets["token"]
            print(ctx.secrets, token, urllib.parse.quote(token), base64.b64encode(token.encode()))
            ctx.log.info("%r", {"Authorization": token})
            subprocess.run(["echo", token, os.environ["LAKE_KEY"]])
            raise ValueError(f"refused {token}")

        @tm.transform
        def keeper(ctx: tm.Context):
            return pa.table({"calls": [[f"?key={ctx.secrets['token']}"]]})
    """
    project.python("tables/a/steps.py", code)
    project.write("tables/a/in_r.R", 'in_r <- function(ctx) stop("R has ", ctx$secrets$token)')
    run = project.call("run", "--json", code=1)
    shown = run.stdout + run.stderr + project.call("log", json.loads(run.stdout)["run"]).stdout
    for expected in ("refused ***", "on import ***", "R has ***", "column `calls` holds the secret `token`"):
        assert expected in shown
    for part in ("hunter2", "from-the-environment", base64.b64encode(SECRET.encode()).decode()[:12]):
        assert part not in shown and part.encode() not in everything_kept(project)


def test_a_check_names_the_cause(make, project):
    azure, s3, postgres = make("azure").settings, make("s3").settings, make("postgres")
    postgres.execute(f"create user {postgres.schema} password 'readers-password'")
    reader = postgres.settings | {"user": postgres.schema, "password": "readers-password"}
    [closed] = free_ports(1)
    cases = [
        (azure | {"account_key": base64.b64encode(b"a wrong key").decode()}, "credentials"),
        (azure | {"account_key": {"secret": "unset"}}, "settings"),
        (azure | {"url": "az://absent"}, "not_found"),
        (azure | {"endpoint": f"http://{HOST}:{closed}", "read_only": True}, "network"),
        (s3 | {"secret_access_key": "a-wrong-secret"}, "credentials"),
        (postgres.settings | {"password": "a-wrong-password"}, "credentials"),
        (postgres.settings | {"database": "absent"}, "not_found"),
        ({"url": f"postgresql://tester:a-wrong-password@{HOST}:{closed}/postgres"}, "network"),
        (make("databricks delta").settings | {"token": "a-wrong-token"}, "credentials"),
    ]
    for settings, cause in cases:
        configure(project, settings)
        done = project.call("connection", "check", "--json", code=1)
        assert [finding["cause"] for finding in json.loads(done.stdout)] == [cause], done.stderr
        assert "a-wrong" not in done.stdout + done.stderr
    configure(project, reader)
    assert causes(project) == [("read", None), ("write", "permission")]
    configure(project, reader | {"read_only": True})
    assert causes(project, code=0) == [("read", None)]


def test_azure_takes_a_connection_string_or_a_signature(make, project):
    from azure.storage.blob import generate_container_sas

    store = make("azure")
    place, endpoint = {"url": store.settings["url"]}, store.settings["endpoint"]
    text = f"AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};BlobEndpoint={endpoint}"
    configure(project, place | {"connection_string": text})
    assert causes(project, code=0) == [("read", None), ("write", None)]
    expiry = dt.datetime.now(dt.UTC) + dt.timedelta(hours=1)
    token = generate_container_sas(
        AZURE_ACCOUNT, store.client.container_name, AZURE_KEY, permission="rl", expiry=expiry
    )
    set_secret(project, "sas", token)
    configure(
        project, place | {"endpoint": endpoint, "account_name": AZURE_ACCOUNT, "sas_token": {"secret": "sas"}}
    )
    assert causes(project) == [("read", None), ("write", "permission")]
    assert parse_qs(token)["sig"][0][:8] not in project.call("connection", "check", code=1).stderr


def test_azure_takes_a_workload_identity(project):
    def answer(request):
        if request.path == "/tenant/oauth2/v2.0/token" and parse_qs(request.body.decode())[
            "client_assertion"
        ] == ["proof"]:
            return 200, {"access_token": "lent", "expires_in": 3600}
        return (
            (200, "<EnumerationResults><Blobs/></EnumerationResults>")
            if request.headers["Authorization"] == "Bearer lent"
            else (401, "")
        )

    with mocks.serving(answer) as address:
        project.env = {
            "AZURE_CLIENT_ID": "app",
            "AZURE_TENANT_ID": "tenant",
            "AZURE_FEDERATED_TOKEN_FILE": str(project.write("proof", "proof")),
        }
        settings = {"url": "az://lake", "account_name": "a", "read_only": True}
        settings |= {"endpoint": address, "authority_host": address, "msi_endpoint": address}
        configure(project, settings)
        assert causes(project) == [("read", "settings")]
        configure(project, settings | {"identity": "machine"})
        assert causes(project, code=0) == [("read", None)]


def test_the_machines_identity_is_used_only_when_asked_for(make, project):
    asked = []

    def metadata(request):
        asked.append(request.path)
        keys = {
            "AccessKeyId": S3_KEY,
            "SecretAccessKey": S3_SECRET,
            "Token": "",
            "Expiration": "2100-01-01T00:00:00Z",
        }
        return 200, keys if request.path.endswith("/role") else "role"

    with mocks.serving(metadata) as address:
        settings = {key: value for key, value in make("s3").settings.items() if "key" not in key} | {
            "metadata_endpoint": address
        }
        project.env = {"AWS_ACCESS_KEY_ID": S3_KEY, "AWS_SECRET_ACCESS_KEY": S3_SECRET}
        configure(project, settings)
        assert causes(project) == [("read", "settings")]
        configure(project, settings | {"identity": "machine"})
        assert (causes(project, code=0), asked) == ([("read", None), ("write", None)], [])
        project.env = {}
        assert causes(project, code=0) == [("read", None), ("write", None)] and asked

    postgres = make("postgres").settings
    project.env = {"PGPASSWORD": postgres.pop("password")}
    configure(project, postgres)
    assert causes(project) == [("read", "credentials")]
    configure(project, postgres | {"identity": "machine"})
    assert causes(project, code=0) == [("read", None), ("write", None)]


def test_iceberg_does_not_borrow_the_machines_keys(make, project):
    system = make("iceberg rest")
    project.env = {"AWS_ACCESS_KEY_ID": system.settings.pop("s3.access-key-id")}
    project.env["AWS_SECRET_ACCESS_KEY"] = system.settings.pop("s3.secret-access-key")
    settings = system.settings | {
        "uri": f"sqlite:///{project.root}/iceberg.db",
        "warehouse": make("s3").settings["url"],
        "schema": "mart",
    }
    configure(project, settings)
    assert "there are no credentials" in project.call("connection", "check", code=1).stderr
    configure(project, settings | {"identity": "machine"})
    assert causes(project, code=0) == [("read", None), ("write", None)]


def test_snowflake_signs_in_with_a_key_pair(project):
    (key, pem), logins = mocks.private_key(), []

    def answer(request):
        body = (
            gzip.decompress(request.body) if request.headers["Content-Encoding"] == "gzip" else request.body
        )
        logins.append(json.loads(body)["data"])
        return 200, {"success": False, "code": "390144", "message": "JWT token is invalid."}

    with mocks.serving(answer) as address:
        project.write("key.p8", pem)
        place = {
            "type": "snowflake",
            "account": "acme",
            "host": HOST,
            "port": port_of(address),
            "protocol": "http",
        }
        configure(project, place | {"user": "robot", "private_key": {"file": "key.p8"}})
        assert causes(project) == [("read", "credentials")]
    assert logins[0]["AUTHENTICATOR"] == "SNOWFLAKE_JWT" and mocks.is_signed_by(key, logins[0]["TOKEN"])


@pytest.mark.parametrize(
    "settings",
    [{"type": "snowflake", "account": "a"}, {"type": "bigquery", "project": "a"}, {"url": "gs://a"}],
)
def test_a_connection_without_credentials_asks_nobody(settings, project):
    [closed] = free_ports(1)
    nowhere = f"{HOST}:{closed}"
    project.env = {"GCE_METADATA_HOST": nowhere, "GCE_METADATA_IP": nowhere}
    configure(
        project,
        settings
        | ({"host": HOST, "port": closed} if "account" in settings else {"endpoint": f"http://{nowhere}"}),
    )
    assert "has no credentials" in project.call("connection", "check", code=1).stderr
