"""Ten million rows from one language to another, against a bare Parquet write and read.

Both sides are timed in warm processes, from the moment that the producer has its frame to the moment
that the consumer has used every column of its own.
"""

import itertools
import statistics
import sys
from collections.abc import Iterator

from harness import Bench, Comparison, command, require_equal, tablemill

ROWS = 10_000_000
TIMES = 3
MAKE_COLUMNS = f"""import numpy as np
id = np.arange({ROWS}, dtype=np.int64)
columns = {{"id": id, "amount": (id * 7919 % 100003) / 7, "shop": id * 31 % 5000}}
"""
PYTHON = {
    "pandas": {
        "import": "import time, pandas as lib, pyarrow.parquet, pyarrow.compute, pyarrow.dataset",
        "make": MAKE_COLUMNS
        + "frame = lib.DataFrame(columns); frame['code'] = 'c' + (frame.shop % 50).astype(str)",
        "write": "frame.to_parquet('bare.parquet')",
        "read": "lib.read_parquet('bare.parquet')",
        "use": "int(frame.id.sum() + frame.amount.max() + frame.shop.sum() + (frame.code == 'c7').sum())",
    },
    "Polars": {
        "import": "import time, polars as lib",
        "make": MAKE_COLUMNS
        + "frame = lib.DataFrame(columns).with_columns(code='c' + (lib.col('shop') % 50).cast(str))",
        "write": "frame.write_parquet('bare.parquet')",
        "read": "lib.read_parquet('bare.parquet')",
        "use": (
            "int(frame['id'].sum() + frame['amount'].max() + frame['shop'].sum() + (frame['code'] == "
            "'c7').sum())"
        ),
    },
}
R_MAKE = f"""id <- seq_len({ROWS}) - 1
frame <- data.frame(id = as.integer(id), amount = (id * 7919) %% 100003 / 7,
  shop = as.integer((id * 31) %% 5000))
frame$code <- paste0("c", 0:49)[frame$shop %% 50 + 1]
"""
R_USE = (
    "floor(sum(as.numeric(frame$id)) + max(frame$amount) + sum(as.numeric(frame$shop)) + "
    'sum(frame$code == "c7"))'
)
R_NOW = "as.numeric(Sys.time())"


def indented(code: str) -> str:
    return "".join(f"    {line}\n" for line in code.splitlines())


def producer(language: str) -> dict[str, str]:
    if language == "R":
        return {
            "tables/h/made.R": (
                f'#| inputs = {{ warm = "h.warm_r" }}\n'
                f'made <- function(warm) {{\n{R_MAKE}cat(sprintf("%.4f", {R_NOW}), file = "start")\nframe\n}}'
            )
        }
    body = indented(PYTHON[language]["make"] + "\nopen('start', 'w').write(str(time.time()))\nreturn frame")
    inputs = "{'warm': 'h.warm_r'}"
    return {
        "tables/h/made.py": (
            f"{PYTHON[language]['import']}\nimport tablemill as tm\n@tm.transform(inputs={inputs})\n"
            f"def made(warm: lib.DataFrame):\n{body}"
        )
    }


def consumer(language: str) -> dict[str, str]:
    if language == "R":
        return {
            "tables/h/used.R": (
                f'#| inputs = {{ frame = "h.made" }}\n'
                f"used <- function(frame) {{\n"
                f'cat(sprintf("%.4f", c({R_USE}, {R_NOW})), file = "end")\nNULL\n}}'
            )
        }
    body = f"    print({PYTHON[language]['use']}, time.time(), file=open('end', 'w'), flush=True)"
    return {
        "tables/h/used.py": (
            f"{PYTHON[language]['import']}\nimport tablemill as tm\n"
            f"@tm.transform(inputs={{'frame': 'h.made'}})\ndef used(frame: lib.DataFrame):\n{body}"
        )
    }


def ours(bench: Bench, source: str, target: str) -> tuple[float, int]:
    # R's start is not part of a handover, so a first step has it load its libraries.
    warm = {
        "tables/h/seed.sql": "select 1::bigint as n",
        "tables/h/warm_r.R": '#| inputs = { seed = "h.seed" }\nwarm_r <- function(seed) seed',
    }
    seconds = []
    for attempt in range(TIMES):
        settings = {"tablemill.toml": "[run]\njobs = 1"}
        root = bench.project(
            f"{source}-{target}-{attempt}", settings | warm | producer(source) | consumer(target)
        )
        tablemill(root, "run")
        answer, end = (root / "end").read_text().split()
        seconds.append(float(end) - float((root / "start").read_text()))
    return statistics.median(seconds), int(float(answer))


def bare(bench: Bench, language: str, action: str) -> tuple[float, int]:
    if language == "R":
        work = (
            f"{R_MAKE}|arrow::write_parquet(frame, 'bare.parquet'); 0"
            if action == "write"
            else f"|frame <- as.data.frame(arrow::read_parquet('bare.parquet')); {R_USE}"
        )
        prepare, _, work = work.partition("|")
        warm = "arrow::write_parquet(cars, 'warm.parquet'); invisible(arrow::read_parquet('warm.parquet'))"
        code = (
            f"options(scipen = 20, digits = 15); {warm}\n{prepare}\n"
            f"start <- {R_NOW}; answer <- {{ {work} }}; cat(answer, {R_NOW} - start)"
        )
        arguments = ["Rscript", str(bench.write("bare", {"bare.R": code}) / "bare.R")]
    else:
        parts = PYTHON[language]
        prepare, work = (
            (parts["make"], f"{parts['write']}; answer = 0")
            if action == "write"
            else ("", f"frame = {parts['read']}; answer = {parts['use']}")
        )
        arguments = [
            sys.executable,
            "-c",
            f"{parts['import']}\n{prepare}\nstart = time.time(); {work}; print(answer, time.time() - start)",
        ]
    outcomes = [command(arguments, bench.write("bare", {"mark": ""})).split() for _ in range(TIMES)]
    return statistics.median(float(seconds) for _, seconds in outcomes), int(float(outcomes[0][0]))


def measure(bench: Bench) -> Iterator[Comparison]:
    for source, pairs in itertools.groupby(
        itertools.permutations(["pandas", "Polars", "R"], 2), key=lambda pair: pair[0]
    ):
        written, _ = bare(bench, source, "write")
        for _, target in pairs:
            (read, expected), (seconds, answer) = bare(bench, target, "read"), ours(bench, source, target)
            require_equal(answer, expected)
            yield Comparison(
                f"10 million rows from {source} to {target}",
                seconds,
                "a bare write and read",
                written + read,
                at_most=1.2,
            )
