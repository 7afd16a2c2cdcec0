"""The command as a user meets it."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from helpers import DECILES, poisson, sales_of

GOOD = sales_of(poisson(9, 2, 60)).write_csv()
ROOT = Path(__file__).parents[2]


def test_the_file_alone_is_enough(cli, tmp_path):
    (tmp_path / "sales.csv").write_text(GOOD)
    shown = cli("forecast", "sales.csv")
    assert all(
        words in shown for words in ("2 series, by product", "[--keys]", "28 days ahead", "[--horizon]", "forecast.csv")
    )
    assert pl.read_csv(tmp_path / "forecast.csv").columns == ["product", "date", "mean", *DECILES]


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        (None, "", ["sales.csv", "no such file", "Check the path"]),
        ("", "", ["sales.csv", "empty"]),
        ("date,quantity\n", "", ["sales.csv", "no rows"]),
        ("product,quantity\na,1\nb,2\n", "", ["sales.csv", "No column of dates", "--date"]),
        (
            "date,qty\n2024-01-01,1\n2024-01-02,many\n2024-01-03,3\n",
            "",
            ["sales.csv, row 3", '"many"', '"qty"', "Correct"],
        ),
        ("date,qty\n2024-01-01,1\n2024-13-45,2\n2024-01-03,3\n", "", ["row 3", "2024-13-45", "--date-format"]),
        ("date,qty\n2024-01-01,1\n2024-01-02,inf\n", "", ["row 3", "inf"]),
        (GOOD, "--horizon 0", ["horizon of 0", "--horizon"]),
        (GOOD, "--horizon 99999999", ["10,000"]),
        (GOOD, "--horizon soon", ["--horizon", "soon"]),
        (GOOD, "--quantiles 5,95", ["between 0 and 1"]),
        (GOOD, "--model thetta", ['Did you mean "theta"']),
        (GOOD, "--keys shop", ['no column "shop"', "product"]),
        (GOOD, "--country Narnia", ["Narnia", "two-letter"]),
        (GOOD, "--totals nowhere/totals.csv", ["nowhere", "no folder"]),
        (GOOD, "--totals totals.doc", ["totals.doc", ".parquet"]),
        (GOOD, "--totals sales.csv", ["also an input"]),
        (GOOD, "--load nowhere", ["no saved model"]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_bad_input_gets_one_message_and_loses_nothing(cli, tmp_path, text, flags, expected):
    if text is not None:
        (tmp_path / "sales.csv").write_text(text)
    (tmp_path / "forecast.csv").write_text("last week's")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}

    message = cli("forecast", "sales.csv", *flags.split(), ok=False)

    assert all(words in message for words in expected), message
    assert len(message.splitlines()) == 2
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_write_that_fails_halfway_leaves_the_earlier_file(cli, tmp_path, name):
    import resource

    (tmp_path / "sales.csv").write_text(GOOD)
    (tmp_path / name).write_text("last week's")
    full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    message = cli(
        "forecast",
        "sales.csv",
        "--out",
        name,
        ok=False,
        preexec_fn=full,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert "cannot be written" in message and len(message.splitlines()) == 2
    assert (tmp_path / name).read_text() == "last week's"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_terminal_shows_progress(tmp_path):
    (tmp_path / "sales.csv").write_text(GOOD)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "forestock", "forecast", "sales.csv"]
    subprocess.run(
        command, cwd=tmp_path, stderr=theirs, stdout=subprocess.DEVNULL, check=True, env=os.environ | {"TERM": "xterm"}
    )
    assert "━" in os.read(ours, 99_999).decode(errors="ignore")


def test_the_demo_keeps_out_of_a_folder_in_use(cli, tmp_path):
    (tmp_path / "sales.csv").write_text("mine")
    assert "other files" in cli("demo", ".", ok=False)
    assert (tmp_path / "sales.csv").read_text() == "mine"


@pytest.mark.slow
def test_a_built_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", ROOT)
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", *(tmp_path / "dist").glob("*.whl"))

    shown = run("env/bin/forestock", "demo")

    assert "synthetic" in shown and "$ forestock forecast sales.csv" in shown
    assert (tmp_path / "forestock-demo" / "report.html").stat().st_size > 100_000
    scores = pl.read_csv(tmp_path / "forestock-demo" / "scores.csv").filter(by="all")
    assert scores.sort("wql")["model"][0] == "default"
    assert not {"torch", "pandas", "scikit-learn"} & set(run("env/bin/pip", "list").split())


def test_the_demo_is_a_function_even_once_its_package_is_imported(tmp_path):
    import forestock.demo.network

    (tmp_path / "mine.txt").touch()
    with pytest.raises(forestock.InputError, match="holds other files"):
        forestock.demo(tmp_path)
    assert len(forestock.demo.network.simulate(20, 4, 7))
