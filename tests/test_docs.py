"""The manual's examples run, page by page, on the demo's files."""

import re
import shlex
from pathlib import Path

import pytest

from forestock.jobs.demo import write_files

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    "page", ["forecasting", "graph", "studies", "orders", "scale", "transit", "neural", "workbench"]
)
def test_commands(page, cli, tmp_path):
    write_files(tmp_path)
    examples = "".join(re.findall(r"```sh\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL))
    commands = re.findall(r"^forestock (.*)", examples, re.MULTILINE)
    assert len(commands) >= 2
    for command in commands:
        assert cli(*shlex.split(command, comments=True), *["--train-steps", 5] * (page == "neural"))


def test_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_files(tmp_path))
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text("utf-8"), re.DOTALL)), {})
    assert capsys.readouterr().out.endswith("[12]\n[151]\n")
