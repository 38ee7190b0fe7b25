"""A name can neither steer a terminal, nor make a unit test pass unseen."""

import os
import pty

import pytest

RED, TITLE = "\x1b[31m", "\x1b]0;x\x07"
CASE = {"raw.s.csv": "id\n1\n", "expected.csv": "id\n1\n"}


@pytest.mark.parametrize("colours", [{}, {"NO_COLOR": "", "CLICOLOR_FORCE": "1"}], ids=["plain", "coloured"])
def test_no_escape_code_in_a_name_or_value_is_printed(project, colours):
    project.env |= colours
    odd = f"{RED}odd{TITLE}\x9b"
    shown = ""
    for value in (1, 2):
        project.write("tables/raw/t.csv", f"{odd},v\n{odd},{value}\n")
        project.run()
    project.write(f"tables/raw/{odd}.csv", "id\n1\n")
    commands = [
        ["run", "--keep-going"],
        ["plan"],
        ["graph"],
        ["diff", "raw.t", "--key", odd],
        ["show", "raw.t"],
    ]
    for command in [*commands, ["branch", odd], ["log"], ["sql", "from raw.t"]]:
        shown += "".join(project.start(*command).communicate())
    assert "\\u{1b}[31modd" in shown
    assert not any(code in shown for code in (f"{RED}odd", "\x1b]", "\x07", "\x9b"))


def test_csv_is_exact_unless_it_goes_to_a_terminal(project):
    query = ("sql", "--format", "csv", "select chr(27) || '[31m' as a")
    assert project.call(*query).stdout == f"a\n{RED}\n"
    terminal, device = pty.openpty()
    project.call(*query, stdout=device)
    assert os.read(terminal, 100) == b"a\r\n\\u{1b}[31m\r\n"
    os.close(terminal)
    os.close(device)


@pytest.fixture
def tested(project):
    project.write("tables/raw/s.csv", "id\n1\n")
    project.write("tables/a/t.sql", "from raw.s")
    for name, text in CASE.items():
        project.write(f"tests/a.t/good/{name}", text)
    return project


@pytest.mark.parametrize(
    ("folder", "files", "code", "said"),
    [
        ("a.t/typo", ["raw.s.csv", "expect.csv"], 2, "no expected result"),
        ("a.t/typo", ["raw.s.csv"], 2, "no expected result"),
        ("a/t/typo", ["raw.s.csv", "expected.cvs"], 2, "no expected result"),
        ("a.t/typo", [*CASE, "raw_s.csv"], 2, "does not read this file"),
        ("a.t/typo", [*CASE, "tests.toml"], 2, "does not read this file"),
        ("a.t/typo", [*CASE, "a.tt.csv"], 1, "unknown table `a.tt`"),
        ("a.t/typo", ["raw.ss.csv", "expected.csv"], 1, "no file for the input"),
        ("a.tt/typo", [*CASE], 1, "unknown table `a.tt`"),
    ],
)
def test_a_misnamed_file_of_a_unit_test_is_an_error(tested, folder, files, code, said):
    for name in files:
        tested.write(f"tests/{folder}/{name}", "id\n1\n")
    error = tested.call("test", code=code).stderr
    assert said in error and "typo" in error


def test_other_files_below_tests_are_left_alone(tested):
    for name in (
        "test_x.py",
        "data/big/raw.s.csv",
        "a/data/orders.csv",
        "a.t/good/README.md",
        "a.t/_old/raw.s.csv",
    ):
        tested.write(f"tests/{name}", "id\n1\n")
    assert tested.json("test")["passed"] == 1
    assert "no tests of `a.tt`" in tested.call("test", "a.t", "a.tt", code=2).stderr
