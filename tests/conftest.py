import os
import subprocess
import sys

import pytest

# Tests run side by side, so each keeps to one core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in the test's folder."""

    def run(*arguments, ok=True, **more):
        command = [sys.executable, "-m", "forestock", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **more)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stderr
        assert not ok or not done.stderr
        return done.stdout if ok else done.stderr

    return run


@pytest.fixture(scope="module")
def browser():
    from workspaces import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a report, and checks that its charts are drawn and nothing else ran."""
    from workspaces import watched

    faults = watched(page := browser.new_page(), "file:")

    def open_(path):
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        assert page.locator(".chart .main-svg").count() >= page.locator(".chart").count() > 0
        assert page.evaluate("window.ran") is None
        assert page.locator(".modebar-btn").count() == 0  # one of them uploads the chart
        return page

    yield open_
    assert not faults


@pytest.fixture
def small_blocks():
    from helpers import in_small_blocks

    with in_small_blocks():
        yield
