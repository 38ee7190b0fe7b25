"""Runs the transcripts in `cases/`, so that a new case is only data.

    === a name               starts a case, in an empty project
    --- tables/raw/a.csv     writes the lines that follow to a file
    $ tablemill run          runs a command; the lines that follow are all that it must print

Ids, times, sizes and the project's path are masked. `pytest --update` rewrites what commands print.
"""

import contextlib
import fcntl
import re
import sqlite3
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from support import environment

CASES = Path(__file__).parent / "cases"
MASKS = [
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "<time>"),
    (r'seconds": [\d.e-]+', 'seconds": <n>'),
    (r"(?<!after )\b(\d+ ms|\d+\.\d s|\d+ min \d+ s)\b", "<t>"),
    (r"\b\d+(\.\d\d)? [kMG]?B\b", "<size>"),
    (r"\(build [0-9a-f]{12}\)", "(build <--digest-->)"),
]


def sections(text):
    return [part for part in re.split(r"^(?==== )", text, flags=re.MULTILINE) if part]


def all_cases():
    for path in sorted(CASES.glob("*.txt")):
        for section in sections(path.read_text()):
            name = section.partition("\n")[0].removeprefix("=== ")
            yield pytest.param(path, section, id=f"{path.stem}: {name}")


def masked(output, project):
    output = output.replace(str(project.root), "<project>")
    for identifier in known_ids(project):
        output = output.replace(identifier, "<id>").replace(identifier[:8], "<--id-->")
    for pattern, mask in MASKS:
        output = re.sub(pattern, mask, output)
    for stamp in set(re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", output)):
        with contextlib.suppress(ValueError):
            if abs(datetime.now() - datetime.fromisoformat(stamp)) < timedelta(hours=1):
                output = output.replace(stamp, "<-------now------->")
    # Masked columns have no fixed width.
    return (
        re.sub(r"(?<=\S) {2,}", "  ", re.sub("──+", "──", output))
        if re.search("  took  |  size  ", output)
        else output
    )


def known_ids(project):
    for path in project.root.rglob("catalog.db"):
        with contextlib.closing(sqlite3.connect(path)) as catalog:
            query = "select id from commits union select id from runs union select id from versions"
            yield from [identifier for (identifier,) in catalog.execute(query)]


def replay(section, project):
    head, *blocks = re.split(r"^(?=--- |\$ )", section, flags=re.MULTILINE)
    transcript = head
    for block in blocks:
        line, _, body = block.partition("\n")
        if line.startswith("--- "):
            project.write(line.removeprefix("--- "), (body.rstrip("\n") + "\n").lstrip("\n").encode())
            transcript += block
            continue
        # One job, so that steps report in a fixed order.
        command = line.removeprefix("$ ").replace("tablemill run", "tablemill run --jobs 1")
        done = subprocess.run(
            f"exec 2>&1; {command}",
            shell=True,
            cwd=project.root,
            env=environment(),
            capture_output=True,
            text=True,
            timeout=900,
        )
        ending = f"[exit {done.returncode}]\n" if done.returncode else ""
        gap = "\n" if block.endswith("\n\n") else ""
        transcript += f"{line}\n{masked(done.stdout, project)}{ending}{gap}"
    return transcript


@pytest.mark.parametrize(("path", "section"), list(all_cases()))
def test_case(path, section, project, request):
    transcript = replay(section, project)
    if request.config.getoption("--update"):
        with path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            text = file.read().replace(section, transcript)
            file.seek(0)
            file.truncate()
            file.write(text)
    else:
        assert transcript == section
