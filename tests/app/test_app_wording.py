"""Notes and errors in the app name its own fields and uploads. Flags are for the command line."""

import html
import json
import re

import polars as pl
import pytest
from workspaces import chain, lay, serving

import forestock
from forestock.app.wording import in_app_words
from forestock.language import speaking
from forestock.messages import Flag, Text

FLAG = re.compile("--[a-z]")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = lay(tmp_path_factory.mktemp("workspace"), rounds=4)
    forestock.run(folder)
    forestock.run(folder, only="replay")
    with serving(folder, "--max-upload", "0.01") as server:
        yield server, folder


@pytest.fixture
def server(served):
    return served[0]


@pytest.fixture
def folder(served):
    """The served workspace, whose files and failures are put right afterwards."""
    folder = served[1]
    yield folder
    lay(folder, rounds=4)
    (folder / ".forestock/run.json").unlink(missing_ok=True)


def read(server, path, language="en"):
    """A page's text and attributes."""
    answer = server.ask(path, accept_language=language)
    assert answer.status == 200
    return html.unescape(answer.text)


def fail(server, task):
    assert server.send("/start/task", task=task).status == 200
    server.wait(task, ending="failed")


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("path", ["/start", "/replay"])
def test_notes_link_to_the_fields_that_change_them(server, path, language):
    page = read(server, path, language)

    assert not FLAG.search(page)
    targets = set(re.findall(r'href="/start#([\w-]+)"', page))
    assert "set-keys" in targets and targets <= set(re.findall(r' id="([\w-]+)"', read(server, "/start")))


def test_a_check_names_the_field_and_keeps_the_users_own_dashes(server, folder):
    lay(folder, sales=chain()["sales"].rename({"quantity": "--absent"}).with_columns(spoilt=1))
    fail(server, "check")

    english, chinese = read(server, "/start"), read(server, "/start", "zh")
    assert "Name it with “Quantity column”" in english and "set “Quantity column” to none" in english
    assert "把“数量列”设为 none" in chinese
    for page in (english, chinese):
        assert "--absent" in re.search(r'(?s)role="alert">(.*?)</div>', page)[1]
        assert not FLAG.search(page.replace("--absent", ""))


def test_a_failed_run_names_the_field(server, folder):
    lay(folder, review=None)
    fail(server, "run")

    assert "“Review period”" in read(server, "/") and "“订货周期”" in read(server, "/", "zh")
    assert not FLAG.search(read(server, "/") + read(server, "/", "zh"))


def test_a_refused_upload_names_the_field(server):
    def upload(body):
        answer = server.ask("/overrides/upload", {"file": "overrides.csv", "name": "planner"}, body)
        assert answer.status in (400, 413) and not FLAG.search(answer.text)
        return html.unescape(answer.text)

    table = pl.DataFrame({"start": ["01/02/2031"], "percent": 5, "reason": "known"})
    assert "“Date format”" in upload(table.write_csv().encode())
    assert "raise the command line's “max-upload”" in upload(b"x" * 10_001)


def test_a_failure_that_the_last_release_recorded_is_shown(server, folder):
    error = ["There is no stock.", "Count it.", "stock.csv", "3"]
    status = {"state": "failed", "doing": "Starting", "done": 0.0, "at": "2026-02-01T08:00:00+00:00", "error": error}
    (folder / ".forestock/run.json").write_text(json.dumps(status))

    assert "stock.csv, row 3: There is no stock." in read(server, "/")


@pytest.mark.parametrize(
    ("message", "said"),
    [
        (Text("If so, pass --absent zero."), "If so, set “Missing rows” to zero."),
        (Text("Correct it, or pass --drop-undated."), "Correct it, or switch on “Leave out undated rows”."),
        (Text("As in --first-date {day}.", day="--rows"), "As in “First date” set to --rows."),
        (Text("As in --rows 7:71 --every week."), "As in “Rows to read” set to 7:71 and “Period” set to week."),
        (Text("Give --review the periods."), "Give “Review period” the periods."),
        (Text("Give it with --attributes."), "Give it with the “Attributes” upload."),
        (Text("Lower {option}.", option=Flag("train_steps")), "Lower “train-steps” in forestock.toml."),
    ],
)
def test_a_flag_becomes_a_field_an_upload_or_a_setting(message, said):
    with speaking("en"):
        assert in_app_words(message) == said
