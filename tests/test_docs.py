"""Follows the README and each page of the manual, from top to bottom, in a copy of `tests/manual`.

| A block of | Is |
|---|---|
| `sh` | run, a command at a time. Those that name `examples/` run in a copy of that folder's parent |
| `sql`, `r`, `python` with steps | saved and built. A first line like `# tables/a/b.py` says where |
| other `python` | run with `tablemill python`, beside the project, which is called `shop` |
| `toml` | validated as a `tablemill.toml`, without reaching the systems that it names |
| `json` | parsed |

A comment on the line above a block changes that:

    <!-- file: script.py -->     it is saved under that name, for the blocks that follow
    <!-- fragment: why -->       it cannot run as it stands, so only its syntax is checked
"""

import ast
import json
import re
import shutil
import subprocess
import tomllib
from contextlib import ExitStack

import pytest
from serving import Server
from support import CHECKOUT, Project, environment

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:^<!-- (\w+): (.+) -->\n)?^```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
PLACE = re.compile(r"(?:#|--) (tables/[\w/]+\.\w+)")
# The tests themselves run on what these install; `test_packaging.py` installs it as users do.
INSTALLS = ("pip install ", "make ")
EXAMPLE_COMMIT = "3f9c"
SYNTAX = {
    "json": json.loads,
    "python": ast.parse,
    "sh": lambda text: subprocess.run(["bash", "-n"], input=text, text=True, check=True),
    "toml": tomllib.loads,
}


class Reader:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.shop = Project(folder / "shop")
        self.shop.env["XDG_CONFIG_HOME"] = str(folder / "config")
        shutil.copytree(CHECKOUT / "tests/manual", self.shop.root, dirs_exist_ok=True)
        self.first_commit = None

    def follow(self, number, mark, argument, language, text):
        assert mark in ("", "file", "fragment"), f"unknown mark `{mark}`"
        SYNTAX.get(language, str)(text)
        if mark == "file":
            self.shop.write(argument, text.encode())
        elif mark == "fragment" or language in ("", "json"):
            pass
        elif language == "sh":
            self.commands(text)
        elif language == "toml":
            self.settings(number, text)
        elif language == "python" and "\n@" not in text:
            self.shell(
                f"tablemill python {self.shop.write(f'block_{number}.py', text.encode())}", self.folder
            )
        else:
            self.step(number, language, text)

    def step(self, number, language, text):
        name = re.search(r"^(\w+) <- function", text, re.MULTILINE) if language == "r" else None
        ending = {"sql": "sql", "python": "py", "r": "R"}[language]
        place = PLACE.match(text)
        file = place[1] if place else f"tables/manual/{name[1] if name else f'block_{number}'}.{ending}"
        self.shop.write(file, text.encode())
        self.shop.run()

    def settings(self, number, text):
        project = Project(self.folder / f"settings-{number}", text)
        for environment_name in ["", *tomllib.loads(text).get("env", ())]:
            project.env = self.shop.env | {"TABLEMILL_ENV": environment_name}
            project.call("secret", "ls")

    def commands(self, text):
        folder = self.checkout() if "examples/" in text else self.shop.root
        for command in text.replace("\\\n", "").splitlines():
            if command.startswith(INSTALLS):
                continue
            assert "://" not in command.partition(" #")[0], "a command that names an address is a fragment"
            if folder == self.shop.root:
                command = command.replace(EXAMPLE_COMMIT, self.with_history())
            if command.startswith("tablemill serve"):
                arguments = command.partition("#")[0].split()[2:]
                self.stack.enter_context(Server(self.shop, *arguments))
            elif command:
                folder = folder / self.shell(f"{command}\npwd", folder).splitlines()[-1]

    def checkout(self):
        folder = self.folder / "checkout"
        if not folder.exists():
            ignore = shutil.ignore_patterns(".tablemill")
            shutil.copytree(CHECKOUT / "examples", folder / "examples", ignore=ignore)
        return folder

    def with_history(self):
        """Gives the first of two commits, between which an order came."""
        if self.first_commit is None:
            self.shop.run()
            self.first_commit = self.shop.json("log", "sales.daily")[0]["commit"]
            with (self.shop.root / "tables/raw/orders.csv").open("a") as orders:
                orders.write("5,C-002,eu,2026-03-04,2026-03-04 08:00:00,7.50\n")
            self.shop.run()
        return self.first_commit

    def shell(self, script, folder):
        options = {"input": "typed at the prompt", "capture_output": True, "text": True, "timeout": 900}
        env = environment(**self.shop.env)
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=env, **options)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    text = page.read_text()
    blocks = BLOCK.findall(text)
    assert text.count("```") == 2 * len(blocks), "a block is indented, or not closed"
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        for number, block in enumerate(blocks):
            print(*block)
            reader.follow(number, *block)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)


@pytest.mark.parametrize("dialect", ["foundry", "snowpark", "starlake", "tabsdata", "workbook"])
def test_the_pages_of_dialects_end_alike(dialect):
    headings = re.findall(r"^## (.*)", (CHECKOUT / f"docs/{dialect}.md").read_text(), re.MULTILINE)
    assert headings[-3:] == ["What works", "What differs", "What is missing"]
