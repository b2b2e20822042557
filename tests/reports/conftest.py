"""A headless Chromium, and the checks that every page must pass."""

import re
import shutil

import numpy as np
import pytest

from agent.laws import Rules
from local_arena.episodes.record import Episode
from local_arena.reports.pages import write_episode_page

FORMATTING_ERROR_PATTERN = (
    r"(?<![\d,.+])1 (game|round|time|epoch|pull)s|(?<!\w)-0(\.0+)?(?![.\d])"
    r"|NaN|undefined|None"
)
FIND_OFFSCREEN_VALUES_SCRIPT = """() =>
    [...document.querySelectorAll("tbody th + td")]
    .filter((cell) => cell.getBoundingClientRect().right > innerWidth)
    .map((cell) => cell.parentNode.innerText)"""
CHECK_SCROLL_HINTS_SCRIPT = """() =>
    [...document.querySelectorAll(".scroll-container")].every((table) =>
        table.previousElementSibling.checkVisibility() === table.scrollWidth > table.clientWidth)"""
CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not path:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_ARGUMENTS)


@pytest.fixture(scope="session")
def random_episode():
    """A game of 299 random pulls on 100 machines, with several lead changes."""
    generator = np.random.default_rng(0)
    thresholds = generator.permutation(100) + 1
    actions = generator.integers(100, size=(2, 299))
    # The first rounds pull equal or adjacent bars, at both edges of the chart and in its middle.
    actions[:, :6] = (-thresholds).argsort()[[[0, 1, 99, 98, 50, 51], [0, 0, 99, 99, 50, 50]]]
    return Episode(
        Rules(steps=300),
        thresholds,
        actions=actions,
        results=generator.integers(2, size=(2, 299)),
        teams=("A", "B"),
    )


@pytest.fixture(scope="session")
def episode_page_path(random_episode, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "game.html"
    write_episode_page(random_episode, path)
    return path


@pytest.fixture
def page_options():
    """Keyword arguments for Playwright's `new_page`. A test module can override them."""
    return {}


@pytest.fixture
def open_page(browser, page_options):
    """A function that opens an HTML file. A script error or a network request fails the test."""
    errors = []
    page = browser.new_page(**page_options)
    page.on("pageerror", lambda error: errors.append(error))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "blob:")) or errors.append(request),
    )

    def open_page(path, width=1366):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        page.wait_for_selector("canvas:not([width]):visible", state="detached")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not page.query_selector("canvas:not([aria-label])")
        assert not re.search(FORMATTING_ERROR_PATTERN, page.inner_text("main"))
        assert page.evaluate(FIND_OFFSCREEN_VALUES_SCRIPT) == []
        page.wait_for_function(CHECK_SCROLL_HINTS_SCRIPT)
        return page

    yield open_page
    page.close()
    assert not errors
