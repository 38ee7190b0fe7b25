"""One walk through all of the web page, on examples/polyglot."""

import csv
import re

import browsing
from browsing import button, cells, example, expect_state, expect_steps, exported, link, node, open_tab
from playwright.sync_api import expect
from support import wait_until

browser, visit = browsing.browser, browsing.visit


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
