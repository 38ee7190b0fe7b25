import json
from collections.abc import Iterator
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import polars as pl

import tablemill as tm

COLUMNS = pl.Schema({"id": pl.Int64, "account_id": pl.Int64, "status": pl.String, "updated_at": pl.String})


@tm.transform(write="upsert", key=["id"], timestamp="updated_at", retries=2, timeout="10m")
def tickets(ctx: tm.Context) -> Iterator[pl.DataFrame]:
    """The tickets that changed since the last run, a page at a time."""
    headers = {"Authorization": f"Bearer {ctx.secrets['helpdesk_token']}"}
    since, page = ctx.state.get("since", ""), 1
    while page:
        address = f"{ctx.vars['helpdesk']}/tickets?{urlencode({'since': since, 'page': page})}"
        with urlopen(Request(address, headers=headers), timeout=30) as reply:
            answer = json.load(reply)
        # It is saved with the rows, so a run that fails fetches these pages again.
        ctx.state["since"] = max(
            [ctx.state.get("since", ""), *(row["updated_at"] for row in answer["tickets"])]
        )
        rows = pl.DataFrame(answer["tickets"], COLUMNS)
        yield rows.with_columns(pl.col("updated_at").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_zone="UTC"))
        page = answer["next_page"]
