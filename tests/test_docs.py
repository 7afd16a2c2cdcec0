"""The manual's examples run, page by page, on the demo's files."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from plugins import install

from forestock.demo.files import write_files

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)


def commands_of(page):
    commands = re.findall(r"^forestock (.*)", "".join(blocks(page, "sh")), re.MULTILINE)
    assert len(commands) >= 2
    return [shlex.split(command, comments=True) for command in commands]


@pytest.mark.parametrize(
    "page", ["forecasting", "graph", "studies", "orders", "network", "scale", "transit", "neural", "workbench"]
)
@pytest.mark.slow
def test_commands(page, cli, tmp_path):
    write_files(tmp_path)
    for command in commands_of(page):
        assert cli(*command, *(["--train-steps", 5] if page == "neural" else []))


def test_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_files(tmp_path))
    exec("\n".join(blocks("python", "python")), {})
    assert capsys.readouterr().out.endswith("[12]\n[151]\n")


def test_a_model_of_your_own_as_an_object(tmp_path, monkeypatch, capsys):
    model, use = blocks("own-model", "python")
    monkeypatch.chdir(write_files(tmp_path))
    (tmp_path / "recent_mean.py").write_text(model, "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    exec(use, made := {})
    del sys.modules["recent_mean"]

    assert "recent-mean" in capsys.readouterr().out
    assert any("recent-mean" in str(note) for note in made["blended"].notes)
    assert made["orders"].table["order"].sum() > 0
    assert made["next_week"].table["mean"].sum() > 0


def test_a_model_of_your_own_by_its_entry_point(cli, tmp_path, monkeypatch):
    model, _ = blocks("own-model", "python")
    project = tomllib.loads(*blocks("own-model", "toml"))["project"]
    ((group, entries),) = project["entry-points"].items()
    write_files(tmp_path)
    install(tmp_path / "site", monkeypatch, entries, {"recent_mean": model}, group)
    for command in commands_of("own-model"):
        assert "recent-mean" in cli(*command)
