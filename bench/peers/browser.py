"""Times the web page in Chromium, and prints the figures as JSON.

browser.py LINK tables TABLE...     the first view of each, in a browser that has seen nothing yet
browser.py LINK graph STEPS         opening the graph, and the mean frame while it is dragged
"""

import json
import os
import shutil
import statistics
import sys
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

TIMES = 15
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
SHOWN = "([selector, count]) => document.querySelectorAll(selector).length >= count && performance.now()"
DRAG = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    const mouse = (type, x) => document.querySelector(".frame").dispatchEvent(
        new MouseEvent(type, { bubbles: true, view: window, clientX: x, clientY: 400 }));
    mouse("mousedown", 700);
    const started = await frame();
    for (let at = 0; at < 120; at++) {
        mouse("mousemove", 700 + 500 * Math.sin(at / 20));
        await frame();
    }
    const ended = await frame();
    mouse("mouseup", 700);
    return (ended - started) / 121 / 1000;
}"""


def opened(browser: Browser, link: str, selector: str, count: int) -> tuple[Page, float]:
    """A new page, and the seconds until it had so many elements."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(link, wait_until="commit")
    return page, page.wait_for_function(SHOWN, arg=[selector, count], timeout=300_000).json_value() / 1000


def tables(browser: Browser, link: str, names: list[str]) -> Any:
    seconds: dict[str, list[float]] = {name: [] for name in names}
    cells = {}
    for name in names * TIMES:
        page, took = opened(browser, link.replace("/#", f"/tables/{name}#"), ".grid tbody tr", 100)
        seconds[name].append(took)
        cells[name] = page.locator(".grid tbody td").all_text_contents()
        page.close()
    return [{"seconds": statistics.median(seconds[name]), "cells": cells[name]} for name in names]


def graph(browser: Browser, link: str, steps: int) -> Any:
    page, took = opened(browser, link, "[data-step]", steps)
    whole = page.evaluate(DRAG)
    page.get_by_label("Search steps").fill(f"step_{steps // 2}")
    page.keyboard.press("Enter")
    page.get_by_label("Search steps").press("Escape")
    page.wait_for_selector(".node.full")
    page.wait_for_selector(".code")
    return {"open": took, "whole": whole, "close": page.evaluate(DRAG)}


def main() -> None:
    link, task, *rest = sys.argv[1:]
    with sync_playwright() as playwright:
        program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *QUIET])
        print(
            json.dumps(
                tables(browser, link, rest) if task == "tables" else graph(browser, link, int(rest[0]))
            )
        )


if __name__ == "__main__":
    main()
