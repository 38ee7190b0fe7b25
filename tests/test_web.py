"""The web page, on small projects made for one point each."""

import random
import re
from itertools import combinations

import browsing
from browsing import button, cells, example, expect_state, exported, link, node, open_tab, tab
from playwright.sync_api import expect
from serving import Server

browser, visit = browsing.browser, browsing.visit
MARKUP = "<img src=x onerror=alert(1)>"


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
        names.append(f"c{number % 7 if number < 200 else 'hain'}.step_{number}")
        inputs = (
            names[-2:-1] if number >= 200 else chance.sample(names[:-1], min(number, chance.randrange(3)))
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


def test_a_rewrite_is_settled_from_the_menu_and_a_warning_stays_with_its_table(visit, project):
    project.write("tables/raw/t.csv", "id\n1\n")
    options = '--| write = "append"\n--| inputs = { t = "raw.t@NEW" }\n--| warn = "id > 5"\n'
    project.write("tables/m/log.sql", f"{options}from t")
    project.run()
    project.write("tables/raw/t.csv", "id\n2\n")
    page = visit(project)
    expect_state(page, "m.log", "failed")
    node(page, "m.log").click()
    button(page, "Other ways to run").click()
    button(page, "After a rewrite: replace this table's rows").click()
    expect_state(page, "m.log", "fresh")
    link(page, "Open table").click()
    expect(cells(page, "Rows")).to_have_text(["2"])
    page.get_by_text("1 warning").click()
    expect(page.get_by_role("alert")).to_contain_text("id > 5")
