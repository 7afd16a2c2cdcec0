"""Work can end at any moment. Whichever it is, the page shows the result and loses nothing that the planner did."""

from contextlib import ExitStack

import pytest
from starlette.requests import Request
from workspaces import chromium, lay, serving, watched

import forestock
from forestock.app.context import RequestContext
from forestock.app.routes import VIEWS
from forestock.app.run_view import RunView
from forestock.app.state import AppState
from forestock.workspace import Workspace
from forestock.workspace.tasks import TASKS, working


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    folder = lay(tmp_path_factory.mktemp("workspace"))
    forestock.run(folder)
    return Workspace(folder)


@pytest.fixture(scope="module")
def served(space):
    with serving(space.folder) as server, chromium() as browser:
        yield f"http://{server.address}", browser


@pytest.fixture
def work():
    """Holds work under way until it is closed."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def page(space, served, work):
    """The Start page, during a run."""
    address, browser = served
    work.enter_context(working(space, "run"))
    with browser.new_page() as page:
        faults = watched(page, address)
        page.goto(f"{address}/start")
        page.wait_for_selector("#run progress")
        yield page
    assert not faults


def hold(page, address):
    """Leaves the requests for an address unanswered, as a busy server would, and gathers them."""
    held = []
    page.route(address, lambda route: held.append(route))
    return held


def test_a_page_left_alone_loads_anew(page, work):
    work.close()
    page.get_by_text("Run 1 is up to date.").wait_for()


def test_a_link_that_was_clicked_is_still_followed(page, work):
    held = hold(page, "**/overrides")
    # A page that is being left cannot be asked anything, so it says itself when it has heard of the end.
    page.evaluate(
        "new MutationObserver(() => console.log('ended')).observe(run, {subtree: true, attributeFilter: ['class']})"
    )
    with page.expect_request("**/overrides"):
        page.get_by_role("link", name="Overrides").click(no_wait_after=True)
    with page.expect_console_message():
        work.close()
    held[0].continue_()
    page.wait_for_url("**/overrides")


def test_a_form_that_was_sent_still_gets_its_answer(page, work):
    held = hold(page, "**/start/settings")
    page.get_by_role("button", name="Check again").click()
    work.close()
    page.wait_for_selector("#run .finished")
    held[0].continue_()
    page.get_by_text("The settings are saved.").wait_for()


def test_typing_stops_a_reload_that_has_begun(page, work):
    page.focus("#set-country")
    hold(page, "**/start")
    with page.expect_request("**/start"):
        work.close()
    page.keyboard.type("DE")
    page.wait_for_selector("#run .finished")
    assert page.input_value("#set-country") == "DE"


@pytest.mark.parametrize(
    ("path", "task"),
    [("/start", "run"), ("/start", "check"), ("/", "run"), ("/orders", "orders"), ("/replay", "replay")],
)
def test_a_page_loads_anew_if_work_ended_while_it_was_built(space, work, monkeypatch, path, task):
    state = AppState(space, max_upload=1)
    work.enter_context(working(space, TASKS.get(task, task)))

    def read_just_before_the_end():
        view = AppState.current_view(state)
        work.close()
        return view

    monkeypatch.setattr(state, "current_view", read_just_before_the_end)
    monkeypatch.setattr(RunView, "stale", task == "orders")
    request = Request({"type": "http", "path": path, "query_string": b"", "headers": []})

    assert f'data-task="{task}"' in VIEWS[path](RequestContext(request, state, {})).body.decode()
