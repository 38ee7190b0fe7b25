"""The web page in real Chromium. Tests import the fixtures `browser` and `visit` from here."""

import contextlib
import csv
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import Server
from support import CHECKOUT, Project, wait_until

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
PATIENCE = 240_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Chromium is missing; `make runtimes` installs it"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *QUIET])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Serves a project, and opens its link."""
    with contextlib.ExitStack() as stack:
        yield lambda project: stack.enter_context(tab(browser, stack.enter_context(Server(project))))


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
