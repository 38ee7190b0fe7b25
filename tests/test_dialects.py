"""Workbook exports, and Starlake's Python tasks."""

import textwrap


def node(name, code, *, saved=True, **inputs):
    def rid(name):
        return name if name.startswith("ri.") else f"ri.foundry.main.dataset.{name}"

    output = rid(name) if saved else f"ri.vector.main.execute.{name}"
    lines = [
        f'    Output(rid="{output}")',
        *(f'    {alias}=Input(rid="{rid(source)}")' for alias, source in inputs.items()),
    ]
    return "@transform_pandas(\n" + ",\n".join(lines) + f"\n)\n{textwrap.dedent(code).strip()}\n\n"


def test_a_workbook_with_files_plots_and_default_types(project):
    (project.root / "tablemill.toml").write_text(
        '[workbook]\nlisted = { made = "files" }\nin_r = { made = "files" }\nchosen = { small = "spark" }'
    )
    python = [
        "import pandas as pd\nseen = []\n\n",
        node("small", "def small():\n    seen.append(1)\n    return pd.DataFrame({'n': [len(seen)]})"),
        node("empty", ""),
        node(
            "kinds",
            (
                "def kinds(big, gone, other_name):\n"
                "    return pd.DataFrame({'kinds': [type(x).__module__[:6] for x in (big, "
                "other_name)] + [str(seen)]})"
            ),
            big="query",
            other_name="small",
        ),
        node(
            "chosen",
            "def chosen(small):\n    return small.selectExpr(\"cast('x' as int) as n\")",
            small="small",
        ),
        node(
            "made",
            """
            import matplotlib.pyplot as plt
            @output_image_type('svg')
            def made():
                plt.plot([1, 2])
                plt.show()
                for name in ('a/b.txt', '_SUCCESS'):
                    with Transforms.get_output().filesystem().open(name, 'w') as file:
                        file.write('hello\\n')
                return 'ignored'
            def helper(): pass
            """,
        ),
        node(
            "listed",
            (
                "def listed(made):\n    fs = made.filesystem()\n"
                "    return fs.files('**/*.txt').rdd.map(lambda f: (f.path, "
                "fs.open(f.path).read())).toDF()"
            ),
            made="made",
        ),
        node("wrong", "def wrong():\n    return [1]"),
        node("nothing", "def nothing():\n    pass"),
        node("reader", "def reader(nothing):\n    return nothing", nothing="nothing"),
    ]
    r = """
    in_r <- function(made) {
        # image: svg
        plot(1)
        fs <- made$fileSystem()
        new.output()$write.data.frame(data.frame(text = readLines(fs$open(fs$ls()[[1]]$path))))
    }
    """
    project.write("books/one/pipeline.py", "".join(python).replace("\n", "\r\n").encode())
    project.write("books/one/pipeline.sql", node("query", "SELECT n + 1 AS n FROM small", small="small"))
    project.write("books/deep/two/pipeline.R", node("in_r", r, made="made"))
    steps = project.json("run", "--keep-going", code=1)["steps"]
    assert {step["name"]: step["error"]["message"] for step in steps if step["error"]} == {
        "workbook.wrong": "unsupported type `list` returned for `workbook.wrong`",
        "workbook.reader": (
            "`workbook.reader` cannot read `workbook.nothing`: its step returned no table (`None` or `NULL`)"
        ),
    }
    assert project.rows("from workbook.kinds") == [("pyspar",), ("pandas",), ("[]",)]
    assert project.rows("from workbook.big, workbook.chosen c(bad)") == [(2, None)]
    assert project.rows("from workbook.listed, workbook.in_r") == [("a/b.txt", "hello\n", "hello")]
    assert [project.json("show", f"workbook.{name}")["plots"][0][-4:] for name in ("made", "in_r")] == [
        ".svg",
        ".svg",
    ]
    assert project.ran("--exclude=workbook.wrong", "--exclude=workbook.reader") == set()


def test_plan_lists_the_aliases_to_paste(project):
    (project.root / "tablemill.toml").unlink()
    project.write("workbook.yml", "rid: ri.vector.main.workbook.1")
    project.write(
        "pipeline.sql",
        node("a", "SELECT * FROM visits, sites", visits="1", sites="2")
        + node("b", "SELECT * FROM visits", visits="1"),
    )
    [error] = project.json("plan", code=2)["errors"]
    assert (
        error["detail"]
        == '[aliases]\n"ri.foundry.main.dataset.1" = "raw.visits"\n"ri.foundry.main.dataset.2" = "raw.sites"'
    )
    project.write("tablemill.toml", error["detail"])
    for name in ("visits", "sites"):
        project.write(f"tables/raw/{name}.csv", "n\n1\n")
    assert len(project.json("plan")["steps"]) == 4


def test_workbook_mistakes_are_found_before_anything_runs(project):
    project.write("tablemill.toml", '[workbook]\nreader = { unsaved = "files" }\ntypo = { x = "pandas" }')
    unsaved = node("unsaved", "def unsaved(): pass", saved=False)
    project.write(
        "pipeline.py",
        unsaved + node("reader", "def reader(unsaved): pass", unsaved="ri.vector.main.execute.unsaved"),
    )
    project.write(
        "pipeline.sql",
        '@transform_pandas(\n    Output(rid="ri.a.b.c.1"),\n    Output(rid="ri.a.b.c.2")\n)\nSELECT 1',
    )
    assert [error["message"] for error in project.json("plan", code=2)["errors"]] == [
        "a node has one output",
        "`unsaved` is not saved as a dataset, so `workbook.reader` cannot take it as files",
        "no workbook node is called `typo`",
    ]


def test_starlake_scripts_read_tables_as_they_run(project):
    start = "import sys\nfrom pyspark.sql import SparkSession\nspark = SparkSession.builder.getOrCreate()\n"
    folder = "metadata/transform/d"
    project.write(f"{folder}/base.sql", "select {{ n }} as n")
    project.write(f"{folder}/_config.sl.yml", "transform: {default: {writeStrategy: {type: OVERWRITE}}}")
    project.write(f"{folder}/shared.py", "STEP = 10")
    project.write(
        f"{folder}/middle.py",
        start
        + (
            "import shared\n(spark.read.table('d.' + 'base').selectExpr(f'n + {shared.STEP} as "
            "n')).createOrReplaceTempView('SL_THIS')"
        ),
    )
    top = (
        "spark.range(1).createOrReplaceTempView('own')\n"
        "query = 'select n, :a as arguments from d.middle, own'\n"
    )
    project.write(
        f"{folder}/a_top.py",
        start
        + top
        + "spark.sql(query, {'a': ' '.join(sys.argv[1:])}).createOrReplaceTempView('SL_THIS')\nsys.exit(0)",
    )
    project.write(f"{folder}/forgets.py", start + "spark.table('middle')")
    assert project.error("--var=n=1", "--keep-going", "--jobs=1") == "the script left no view `SL_THIS`"
    assert project.rows("from d.a_top") == [(11, "--n 1")]
    plan = {step["name"]: step["inputs"] for step in project.json("plan", "d.a_top", "--var=n=1")["steps"]}
    assert plan == {"d.base": [], "d.middle": ["d.base"], "d.a_top": ["d.middle"]}
    project.call("transform", "--name=d.a_top", "--recursive", "--options", "n=2,text=a b")
    assert project.rows("from d.a_top") == [(12, "--n 2 --text a b")]
