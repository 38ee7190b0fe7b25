"""`examples/daily`, as its page describes it."""

import io
import json
import shutil
import sys

import pyarrow.parquet as pq
import pytest
from servers import AZURE_ACCOUNT, AZURE_KEY, POSTGRES_PASSWORD, answers, free_ports, running
from support import CHECKOUT


@pytest.mark.parametrize("env", ["dev", "prod"])
def test_daily(env, make, project, tmp_path):
    azure, postgres, [port] = make("azure"), make("postgres"), free_ports(1)
    shutil.copytree(
        CHECKOUT / "examples/daily",
        project.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".tablemill"),
    )
    postgres.execute(f"create schema {postgres.schema}; set search_path = {postgres.schema}")
    postgres.execute((project.root / "dev/crm.sql").read_text())
    ours = {
        "http://127.0.0.1:8600": f"http://127.0.0.1:{port}" if env == "dev" else "unused",
        "https://helpdesk.example.com": f"http://127.0.0.1:{port}",
        "http://127.0.0.1:10000/devstoreaccount1": azure.settings["endpoint"] if env == "dev" else "unused",
        "https://acmeexports.blob.core.windows.net": azure.settings["endpoint"],
        '"devstoreaccount1"': f'"{AZURE_ACCOUNT}"',
        '"acmeexports"': f'"{AZURE_ACCOUNT}"',
        "az://exports": azure.settings["url"],
        "5432\n": f"{postgres.settings['port']}\n",
        'database = "crm"': 'database = "postgres"',
        "reporting": "tester",
        "public.": f"{postgres.schema}.",
        "verify-full": "disable",
        "~/": f"{tmp_path}/",
    }
    settings = (project.root / "tablemill.toml").read_text()
    for theirs, replacement in ours.items():
        assert theirs in settings
        settings = settings.replace(theirs, replacement)
    project.write("tablemill.toml", settings)
    secrets = {"HELPDESK_TOKEN": "dev-token", "CRM_PASSWORD": POSTGRES_PASSWORD, "AZURE_KEY": AZURE_KEY}
    project.env = {f"TABLEMILL_SECRET_{name}": value for name, value in secrets.items()}
    project.env |= {"TABLEMILL_ENV": env, "CRM_HOST": "127.0.0.1"}

    def exports():
        tables = (pq.read_table(io.BytesIO(azure.get(name))) for name in azure.names("support/"))
        return [[tuple(row.values()) for row in table.to_pylist()] for table in tables]

    with running([sys.executable, project.root / "dev/api.py", port], lambda: answers(port)):
        project.call("connection", "check")
        project.run()
        first = [("Bakery", "basic", 1), ("Florist", "pro", 2), ("Garage", "basic", 0)]
        assert project.run()["report.open_tickets"] == "unchanged"
        assert exports() == [first]

        tickets = json.loads((project.root / "dev/tickets.json").read_text())
        tickets[0] |= {"status": "closed", "updated_at": "2026-03-04T09:00:00Z"}
        # A change that leaves `updated_at` alone shows that old pages are not fetched again.
        tickets[2] |= {"status": "closed"}
        project.write("dev/tickets.json", json.dumps(tickets))
        postgres.execute("update accounts set plan = 'pro', updated_at = now() where id = 3")
        assert project.run()["raw.accounts"] == "incremental"
    assert exports() == [first, [("Bakery", "basic", 0), ("Florist", "pro", 2), ("Garage", "pro", 0)]]
    assert (tmp_path / "daily-store").exists() == (env == "prod")
