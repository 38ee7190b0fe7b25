"""How a Foundry repository's transforms are found."""

import pytest
from foundry_support import HEADER, PACKAGE, add, code, copying, numbers, repository
from foundry_support import no_java as no_java

pytestmark = pytest.mark.usefixtures("no_java")


def test_an_edit_imports_and_runs_only_what_it_reaches(project):
    add(project, "a", "1", 1)
    noisy = "print('importing', __name__)\n"
    repository(
        project,
        one=noisy + copying("raw.a", "/one"),
        two=noisy + "from ..helpers import LIMIT\n" + copying("raw.a", "/two"),
        again="from .one import compute",
    )
    project.write(f"{PACKAGE}/helpers.py", "LIMIT = 1")
    project.write(f"{PACKAGE}/unregistered.py", HEADER + copying("raw.a", "/never"))
    assert project.ran() == {"raw.a", "/one", "/two"}
    assert "importing" not in project.call("run").stderr
    project.write(f"{PACKAGE}/helpers.py", "LIMIT = 2")
    printed = project.call("plan").stderr
    assert "datasets.two" in printed and "datasets.one" not in printed
    assert project.ran() == {"/two"}
    code(project, copying("raw.a", "/three"), f"{PACKAGE}/datasets/deep/three.py")
    assert project.ran() == {"/three"}


def test_a_pipeline_may_list_its_transforms(project):
    add(project, "a", "1", 1)
    repository(project, one=copying("raw.a", "/one"), two=copying("raw.a", "/two"))
    pipeline = """
        from myproject.datasets import one
        my_pipeline = Pipeline()
        my_pipeline.add_transforms(one.compute)
        for name in {"/x", "/y", "/z"}:
            compute = lambda rows, name=name: rows.with_columns(n=ord(name[1]))
            my_pipeline.add_transforms(transform_polars(Output(name), rows=Input("/one"))(compute))
    """
    code(project, pipeline, f"{PACKAGE}/pipeline.py")
    (project.root / "tablemill.toml").unlink()
    assert project.ran() == {"raw.a", "/one", "/x", "/y", "/z"}
    assert [numbers(project, name) for name in ("/x", "/y", "/z")] == [[120], [121], [122]]


def test_a_broken_module_blocks_only_its_own_transforms(project):
    add(project, "a", "1", 1)
    repository(
        project,
        good=copying("raw.a", "/good"),
        bad="import not_installed\n" + copying("raw.a", "/bad"),
        after=copying("/bad", "/after"),
    )
    printed = project.call("plan", code=2).stderr
    assert "not_installed" in printed and "no alias" not in printed
    assert project.ran("/good") == {"raw.a", "/good"}
    add(project, "a", "2", 2)
    project.call("run", "--keep-going", code=2)
    assert numbers(project, "/good") == [1, 2]


def test_a_helper_may_make_the_transforms_and_read_their_files(project):
    project.write("tables/raw/a/one.csv", "n\n1\n")
    helpers = """
        def listing(given):
            return pl.DataFrame(dict(n=[status.path for status in given.filesystem().ls()]))

        def make(target):
            @transform.using(out=Output(target), given=Input("raw.a"))
            def compute(out, given):
                out.write_table(listing(given).with_columns(rows=given.polars().height))
            return compute
    """
    code(project, helpers, "helpers.py")
    project.write("tables/f/steps.py", "from helpers import make\nmade = make('/out')\n")
    project.run()
    assert project.rows('from "/out"') == [("one.csv", 1)]
