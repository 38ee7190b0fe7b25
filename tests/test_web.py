"""The web page, as a person uses it, in real Chromium."""

import contextlib
import csv
import random
import re
import shutil
from itertools import combinations

import pytest
from browsing import chromium
from playwright.sync_api import expect
from serving import Server
from support import CHECKOUT, Project, wait_until

PATIENCE = 240_000
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextlib.contextmanager
def tab(browser, server, link=None):
    """Fails if the page throws, breaks its own policy, opens an alert, or calls another server."""
    faults = []
    size = {"width": 1440, "height": 900}
    with browser.new_context(base_url=server.url, viewport=size, color_scheme="light") as context:
        context.set_default_timeout(PATIENCE)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        context.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        context.on("request", lambda sent: sent.url.startswith(server.url + "/") or faults.append(sent.url))
        page = context.new_page()
        page.goto(link or server.link)
        yield page
    assert not faults


@pytest.fixture
def visit(browser):
    with contextlib.ExitStack() as stack:
        yield lambda project: stack.enter_context(tab(browser, stack.enter_context(Server(project))))


def example(tmp_path, name):
    project = Project(tmp_path / name)
    unbuilt = shutil.ignore_patterns(".tablemill")
    shutil.copytree(CHECKOUT / "examples" / name, project.root, dirs_exist_ok=True, ignore=unbuilt)
    return project


def node(page, name):
    return page.locator(f'[data-step="{name}"]')


def expect_state(page, name, state):
    expect(node(page, name)).to_have_attribute("data-state", state)


def expect_steps(page, *names):
    steps = page.locator("[data-step]")
    wait_until(lambda: set(steps.evaluate_all("all => all.map(node => node.dataset.step)")) == set(names))


def open_tab(page, name):
    page.get_by_role("navigation", name="Tabs").get_by_role("link", name=name).click()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def cells(page, table):
    return page.get_by_role("table", name=table, exact=True).locator("tbody td")


def exported(page):
    with page.expect_download() as download:
        button(page, "Export CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_a_walk_through_the_polyglot_example(visit, tmp_path):
    project = example(tmp_path, "polyglot")
    project.write("tablemill.toml", 'connections.lake.url = "../lake"\n')
    days = project.root / "tables/prep/days.sql"
    options = '--| warn = ["rides < 190"]\n--| deliver = [{ connection = "lake", path = "days.csv" }]\n'
    days.write_text(options + days.read_text())
    demand = project.root / "tables/prep/demand.py"
    demand.write_text(
        demand.read_text().replace("    return days.", '    print("scoring", len(days))\n    return days.')
    )
    # The Spark step waits for this file, so that it is sure to be seen running.
    gate, stations = tmp_path / "gate", project.root / "tables/report/stations.py"
    waiting = f"    while not os.path.exists({str(gate)!r}): time.sleep(0.05)\n    by_surplus ="
    stations.write_text("import os, time\n" + stations.read_text().replace("    by_surplus =", waiting))
    page = visit(project)
    assert "token" not in page.url
    for walk in (the_graph, a_step, a_table, the_runs, the_sql_box, links_keys_and_themes):
        walk(page, project)


def the_graph(page, project):
    expect_state(page, "report.ranked", "running")
    expect_state(page, "stats.trend", "fresh")
    expect_state(page, "report.stations", "new")
    (project.root.parent / "gate").touch()
    expect(page.get_by_role("navigation", name="States")).to_have_text("7 fresh")
    expect(page.get_by_text("Running:")).to_be_hidden()
    for name, language in {
        "raw.rides": "Source",
        "prep.days": "SQL",
        "prep.model": "Python",
        "stats.trend": "R",
    }.items():
        expect(node(page, name).locator(".language")).to_have_text(language)
        box = node(page, name).bounding_box()
        group = page.get_by_role("region", name=name.split(".")[0]).bounding_box()
        assert all(
            0 < box[at] - group[at] < group[size] - box[size]
            for at, size in (("x", "width"), ("y", "height"))
        )

    page.get_by_label("Search steps").fill("TREN")
    expect(page.locator("[data-step]:not(.dimmed)")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("stats.trend")
    page.get_by_label("Search steps").press("Escape")
    link(page, "Downstream").click()
    expect_steps(page, "stats.trend", "report.ranked", "report.stations")
    link(page, "Downstream").click()
    link(page, "Upstream").click()
    expect_steps(page, "raw.rides", "prep.days", "prep.model", "prep.expected", "stats.trend")
    link(page, "Upstream of stats.trend").click()
    expect(page.locator("[data-step]")).to_have_count(7)


def a_step(page, project):
    panel = page.get_by_role("complementary", name="Step")
    expect(panel).to_contain_text("trend <- function(days)")
    expect(panel.get_by_label("Type of days").locator(":checked")).to_have_text("R data.frame")
    open_tab(page, "Plots")
    wait_until(lambda: panel.get_by_role("img", name="plot-").evaluate("image => image.naturalWidth") > 100)

    node(page, "prep.days").click()
    open_tab(page, "Checks")
    checks = panel.get_by_role("list", name="Checks")
    expect(checks.locator(".status")).to_have_text(["Passed", "Passed", "Warned"])
    with (project.root / "tables/raw/rides.csv").open() as file:
        busy = [row for row in csv.DictReader(file) if int(row["rides"]) >= 190]
    expect(checks).to_contain_text(f"{len(busy)} rows of 84")
    expect(cells(page, "Failing rows").nth(3)).to_have_text(busy[0]["rides"])

    node(page, "prep.expected").click()
    expect(panel.get_by_role("region", name="Inputs").locator(":checked")).to_have_text(
        ["Pandas dataframe", "Object"]
    )
    expect(panel.get_by_label("Type of days").locator("option:enabled")).to_have_count(1)
    open_tab(page, "Logs")
    expect(panel.get_by_role("log")).to_have_text("scoring 84")
    button(panel, "Run").click()
    expect(panel.get_by_label("Run", exact=True).locator("option")).to_have_count(2)
    expect(panel).to_contain_text("Asked for by name")


def a_table(page, project):
    link(page, "Tables").click()
    link(page, "prep.days").click()
    expect(cells(page, "Rows").nth(1)).to_have_text("2026-03-01")
    rides = project.root / "tables/raw/rides.csv"
    text = rides.read_text()
    # The Spark step need not run again for what follows.
    stations = project.root / "tables/report/stations.py"
    stations.write_text(stations.read_text().replace("@tm.transform(", "@tm.transform(trigger=[], "))
    more = "".join(f"depot,2026-05-{day:02},10.0,{day}\n" for day in range(1, 31))
    rides.write_text(text.replace("6.9,127", "6.9,128") + more)
    expect(page.get_by_text("Rows 1 to 100 of 114")).to_be_visible()
    button(page, "Next page").click()
    expect(page.get_by_text("Rows 101 to 114 of 114")).to_be_visible()
    expect(cells(page, "Rows").nth(1)).to_have_text("2026-05-17")
    page.get_by_role("link", name="rides int").click()
    expect(cells(page, "Rows").nth(3)).to_have_text("1")

    open_tab(page, "Schema")
    expect(page.get_by_role("row", name="is_weekend")).to_contain_text("boolean")
    open_tab(page, "Profile")
    histogram = (
        page.get_by_role("region", name="rides", exact=True).get_by_role("img").get_attribute("aria-label")
    )
    assert sum(map(int, re.findall(r"(\d+) row", histogram))) == 114
    expect(page.get_by_role("region", name="station").get_by_role("listitem").first).to_have_text("depot30")

    open_tab(page, "Versions")
    difference = page.get_by_role("region", name="Difference")
    expect(difference.locator(".chip")).to_have_text(["30 added", "0 removed", "1 changed"])
    expect(difference.get_by_role("row", name="- harbour 2026-03-01 6.9 127")).to_be_visible()
    rides.write_text(text)
    expect(page.get_by_label("Compare from")).to_have_count(3)
    page.get_by_label("Compare from").last.check()
    expect(difference).to_have_text("These versions are equal")
    page.get_by_label("Compare to").nth(1).check()
    expect(difference.locator(".chip").first).to_have_text("30 added")
    link(page, "114").click()
    expect(page.get_by_text("Rows 1 to 100 of 114")).to_be_visible()

    open_tab(page, "Deliveries")
    delivered = page.get_by_role("row", name="lake:days.csv Delivered")
    expect(delivered.locator("td:nth-child(4)")).to_have_text(["84", "114", "84"])


def the_runs(page, project):
    link(page, "Runs").click()
    page.get_by_role("table", name="Runs").get_by_role("row").last.get_by_role("link").first.click()
    timeline = page.get_by_role("region", name="Timeline")
    expect(timeline.locator("[data-status=built]")).to_have_count(7)
    before, after = (
        timeline.get_by_role("link", name=name).locator(".bar").bounding_box()
        for name in ("stats.trend", "report.ranked")
    )
    assert before["x"] < after["x"] and before["x"] + before["width"] <= after["x"] + 4
    expect(page.get_by_role("log")).to_contain_text("prep.expectedscoring 84")
    timeline.get_by_role("link", name="raw.rides").click()
    expect(page.get_by_role("log")).to_have_text("Nothing was printed.")

    (project.root.parent / "gate").unlink()
    page.goto("/?step=report.ranked")
    button(page, "Run").click()
    expect_state(page, "report.ranked", "running")
    page.get_by_role("link", name="Running:").click()
    expect(timeline.locator("[data-status=running]")).to_contain_text("report.ranked")
    button(page, "Cancel").click()
    expect(page.locator(".page > header .status")).to_have_text("Cancelled")


def the_sql_box(page, project):
    link(page, "SQL").click()
    page.get_by_label("Query", exact=True).fill("from report.station")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("report.stations")
    page.get_by_label("Query", exact=True).fill(
        "select station, count(*) as days from prep.days group by all order by all"
    )
    button(page, "Run query").click()
    expect(cells(page, "Result").first).to_have_text("harbour")
    assert exported(page)[:3] == [["station", "days"], ["harbour", "28"], ["market", "28"]]


def links_keys_and_themes(page, project):
    button(page, "Copy a link to this view").click()
    expect(page.get_by_text("Copied a link")).to_be_visible()
    shared = page.evaluate("navigator.clipboard.readText()")
    assert "token" not in shared
    page = page.context.new_page()
    page.goto(shared)
    expect(cells(page, "Result").first).to_have_text("harbour")

    title = page.get_by_role("heading", level=1)
    page.keyboard.press("Escape")
    page.keyboard.press("g")
    expect(page.locator("[data-step]")).to_have_count(7)
    page.goto("/?flow=right")
    expect(page.locator("[data-step]")).to_have_count(7)
    for name in ("raw.rides", "prep.days"):
        page.keyboard.press("ArrowRight")
        expect(title).to_have_text(name)
    page.keyboard.press("o")
    expect(title).to_have_text("Tables / prep.days")
    page.keyboard.press("2")
    expect(page.get_by_role("table", name="Schema")).to_be_visible()
    page.keyboard.press("Control+k")
    page.get_by_placeholder("Go to a step").press_sequentially("model")
    page.keyboard.press("Enter")
    expect(title).to_have_text("prep.model")
    page.go_back()
    expect(title).to_have_text("Tables / prep.days")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard")).to_be_visible()
    page.keyboard.press("Escape")

    body, light, dark = page.locator("body"), "rgb(255, 255, 255)", "rgb(21, 23, 31)"
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    button(page, "Light theme").click()
    page.reload()
    expect(body).to_have_css("background-color", light)


def test_names_values_logs_and_plots_stay_text_and_numbers_stay_exact(visit, project):
    name = f"{MARKUP}.a b#?%&'{MARKUP}"
    values = ["9223372036854775807", "-12345678901234567890.123456789012345670", MARKUP, "=1+1", "-5", "é"]
    query = f"""
        select {values[0]} as "{MARKUP}", {values[1]} as d, '{MARKUP}' as t, '=1+1' as "@f", -5 as n, 'é' as e
    """
    project.write(f"tables/{name.replace('.', '/')}.sql", query)
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>alert(1)</script></svg>'
    code = f"""
        import pandas as pd
        from tablemill._worker.plots import galleries

        @tm.transform(trigger=[])
        def fails():
            print({MARKUP!r})
            raise ValueError({MARKUP!r})

        @tm.transform(trigger=[])
        def draws():
            galleries[-1].next_path("svg").write_text({svg!r})
            return pd.DataFrame({{"n": [1]}})
    """
    project.python("tables/constructor/steps.py", code)
    project.run("--keep-going", code=1)
    page = visit(project)

    def expect_no_markup():
        expect(page.locator("img[src=x]")).to_have_count(0)

    expect_state(page, "constructor.fails", "failed")
    node(page, "constructor.fails").click()
    open_tab(page, "Logs")
    expect(page.get_by_role("log")).to_have_text(MARKUP)
    expect(page.get_by_role("alert")).to_contain_text(f"ValueError: {MARKUP}")
    expect_no_markup()
    node(page, "constructor.draws").click()
    open_tab(page, "Plots")
    expect(page.get_by_role("img", name=".svg")).to_have_attribute("src", re.compile("^data:image/svg"))
    node(page, name).click()
    link(page, "Open table").click()
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Tables / {name}")
    expect(cells(page, "Rows")).to_have_text(values)
    expect_no_markup()
    open_tab(page, "Profile")
    expect(page.get_by_role("region", name=MARKUP)).to_contain_text(f"Greatest{values[0]}")
    expect(page.get_by_role("region", name="d", exact=True)).to_contain_text(f"Least{values[1]}")
    expect_no_markup()
    link(page, "Query").click()
    expect(cells(page, "Result")).to_have_text(values)
    assert exported(page) == [[MARKUP, "d", "t", "'@f", "n", "e"], [*values[:3], "'=1+1", *values[4:]]]


def test_stale_failed_and_broken_are_shown_with_their_causes_as_they_come_and_go(visit, project):
    project.write("tables/raw/a.csv", "id\n1\n2\n")
    project.write("tables/s/checked.sql", '--| checks = ["unique(id)", "not_null(id)"]\nfrom raw.a')
    project.write("tables/s/manual.sql", "--| trigger = []\nfrom raw.a")
    project.run()
    page = visit(project)
    expect_state(page, "s.manual", "fresh")
    project.write("tables/s/manual.sql", "--| trigger = []\nselect id + 1 as id from raw.a")
    expect(node(page, "s.manual")).to_contain_text("Stalecode changed")
    button(page, "Run stale").click()
    expect_state(page, "s.manual", "fresh")

    project.write("tables/raw/a.csv", "id\n1\n7\n7\n")
    expect_state(page, "s.checked", "failed")
    page.goto("/?step=s.checked&tab=checks")
    expect(page.get_by_role("list", name="Checks").locator(".status")).to_have_text(["Failed", "Passed"])
    expect(cells(page, "Failing rows")).to_have_text(["7", "7"])
    project.write("tables/raw/a.csv", "id\n1\n2\n")
    expect(page.get_by_role("list", name="Checks").locator(".status")).to_have_text(["Passed", "Passed"])
    expect_state(page, "s.checked", "fresh")

    project.write("tables/s/typo.sql", "selec 1")
    button(page, "1 problem").click()
    expect(page.get_by_role("dialog")).to_contain_text("tables/s/typo.sql")


def test_the_run_button_appends_again_only_when_asked_to(visit, project):
    project.write("tables/s/log.sql", '--| write = "append"\nselect 1 as n')
    project.run()
    page = visit(project)
    node(page, "s.log").click()
    button(page, "Run").click()
    expect(page.get_by_text("Nothing was stale")).to_be_visible()
    button(page, "Other ways to run").click()
    page.get_by_role("button", name="Run even if fresh").click()
    expect(page.get_by_text("Ran 1 step")).to_be_visible()
    expect(node(page, "s.log")).to_contain_text("2 rows")


def test_a_workbook_nodes_input_type_is_saved_with_the_comments_kept(visit, tmp_path):
    project = example(tmp_path, "workbook")
    # With no data, and no node that needs none, nothing starts Spark.
    (project.root / "tables/raw/readings.csv").write_text("")
    python = project.root / "pipeline.py"
    reading = '-limits"),\n    readings=Input(rid="ri.foundry.main.dataset.5c1e0d52-readings")\n)'
    python.write_text(python.read_text().replace('-limits")\n)', reading))
    settings = project.root / "tablemill.toml"
    before = settings.read_text()
    page = visit(project)
    node(page, "workbook.fitted").click()
    choice = page.get_by_label("Type of cleaned")
    expect(choice.locator("option")).to_have_text(
        ["Spark dataframe", "Pandas dataframe", "Python transform input", "Object"]
    )
    expect(choice).to_have_value("pandas")
    choice.select_option(label="Spark dataframe")
    expect(page.get_by_text("Saved to tablemill.toml", exact=True)).to_be_visible()
    saved = before.replace('cleaned = "pandas"', 'cleaned = "spark"')
    assert settings.read_text() == saved != before
    page.reload()
    expect(choice).to_have_value("spark")

    page.goto("/?step=workbook.spread")
    page.get_by_label("Type of scored").select_option(label="R transform input")
    expect(page.get_by_text("is not saved as a dataset")).to_be_visible()
    expect(page.get_by_label("Type of scored")).to_have_value("data_frame")
    assert settings.read_text() == saved


def test_a_link_without_the_token_shows_nothing_until_its_reader_signs_in(browser, project):
    project.write("tables/raw/a.csv", "word\nconfidential\n")
    project.run()
    with Server(project) as server, tab(browser, server, f"{server.url}/tables/raw.a") as page:
        page.get_by_label("Link or token").fill("a-wrong-token")
        button(page, "Sign in").click()
        expect(page.get_by_text("does not know this browser's token")).to_be_visible()
        assert "confidential" not in page.content()
        page.get_by_label("Link or token").fill(server.link)
        button(page, "Sign in").click()
        expect(cells(page, "Rows")).to_have_text(["confidential"])
        server.kill()
        expect(page.get_by_role("banner").get_by_text("The server does not answer")).to_be_visible()


def test_a_thousand_steps_are_laid_out_apart_and_only_those_in_view_are_drawn(visit, project):
    chance, names = random.Random(1), []
    for number in range(1000):
        names.append(f"c{number % 7 if number < 700 else 'hain'}.step_{number}")
        inputs = (
            names[-2:-1] if number >= 700 else chance.sample(names[:-1], min(number, chance.randrange(3)))
        )
        query = " union all ".join(["select 1 as n", *(f"from {table}" for table in inputs)])
        project.write(f"tables/{names[-1].replace('.', '/')}.sql", f"--| trigger = []\n{query}")
    page = visit(project)
    steps = page.locator("[data-step]")
    expect(steps).to_have_count(1000)
    boxes = steps.evaluate_all(
        "all => all.map(n => [n.offsetLeft, n.offsetTop, n.offsetWidth, n.offsetHeight])"
    )
    assert all(abs(a[0] - b[0]) >= a[2] or abs(a[1] - b[1]) >= a[3] for a, b in combinations(boxes, 2))
    page.get_by_label("Search steps").fill("step_850")
    page.keyboard.press("Enter")
    expect(node(page, "chain.step_850")).to_be_in_viewport()
    expect(node(page, "chain.step_850")).to_contain_text("Never built")
    assert steps.count() < 200
