"""What differs on Windows and macOS. Where this system lacks their ways, those are put in its place."""

import ctypes
import os
import platform
import subprocess
import sys
import threading
from pathlib import Path

import polars as pl
import psutil
import pytest
from helpers import sales_of

import forestock
from forestock import InputError, resources
from forestock.stored import atomic
from forestock.tables import write_table

TABLE = pl.DataFrame({"a": [1]})


@pytest.fixture
def held_open(tmp_path, monkeypatch):
    """A file that another program has open, which on Windows cannot be replaced."""
    path = tmp_path / "orders.csv"
    path.write_text("old")
    replace = Path.replace

    def as_on_windows(draft, target):
        if target == path and not file.closed:
            error = PermissionError(13, "Access is denied")
            error.winerror = 5
            raise error
        return replace(draft, target)

    if sys.platform != "win32":
        monkeypatch.setattr(Path, "replace", as_on_windows)
    with path.open() as file:
        yield file


def test_a_file_that_is_read_for_a_moment_is_replaced_after_it(held_open):
    threading.Timer(0.05, held_open.close).start()
    write_table(TABLE, held_open.name)
    assert Path(held_open.name).read_text() == "a\n1\n"


def test_a_file_that_stays_open_gets_a_plain_message_and_is_kept(held_open, monkeypatch, tmp_path):
    monkeypatch.setattr(atomic, "PAUSES", (0,))
    with pytest.raises(InputError, match=r"orders\.csv: .* open in another program, such as Excel"):
        write_table(TABLE, held_open.name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_output_that_excel_holds_is_refused_before_the_work(tmp_path, monkeypatch):
    def denying_writes(path, mode="r", *more, **options):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "forecast.xlsx").touch()
    monkeypatch.setattr(atomic, "PAUSES", (0,))
    monkeypatch.setattr(Path, "open", denying_writes)
    with pytest.raises(InputError, match="such as Excel"):
        forestock.forecast(tmp_path / "none.csv", out=tmp_path / "forecast.xlsx")


def test_memory_is_the_machines_own_where_there_is_no_sysconf(monkeypatch, tmp_path):
    monkeypatch.setattr(resources, "CGROUP", tmp_path)
    monkeypatch.delattr(os, "sysconf", raising=False)
    assert resources.memory() == psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("system", "error", "remedy"),
    [
        ("Darwin", "dlopen(lib_lightgbm.dylib, 0x0006): Library not loaded: @rpath/libomp.dylib", "brew install"),
        ("Windows", "Could not find module 'lib_lightgbm.dll' (or one of its dependencies)", "Visual C++"),
        ("Linux", "libgomp.so.1: cannot open shared object file", "libgomp1"),
    ],
)
def test_a_system_without_openmp_is_told_what_to_install(system, error, remedy, tmp_path):
    (tmp_path / "lightgbm.py").write_text(f"raise OSError({error!r})")
    program = f"""
import platform, forestock.cli
import numpy
platform.system = lambda: {system!r}
assert forestock.cli.main(["forecast", "sales.csv"]) == 2
try:
    forestock.plan
except forestock.InputError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path)
    assert remedy in done.stdout and done.stderr == done.stdout


def test_on_macos_lightgbm_keeps_to_one_thread_during_a_job(monkeypatch):
    from lightgbm.libpath import _LIB

    def most_threads():
        _LIB.LGBM_GetMaxThreads(ctypes.byref(found := ctypes.c_int()))
        return found.value

    seen = set()
    monkeypatch.setattr(resources, "IS_MACOS", True)
    sales = sales_of({"a": [1] * 30})
    forestock.forecast(sales, model="seasonal-naive", progress=lambda *_: seen.add(most_threads()))
    assert (seen, most_threads()) == ({1}, -1)


@pytest.mark.skipif(platform.system() != "Darwin", reason="Only there do the two libraries clash.")
def test_on_macos_trees_and_a_network_share_a_process(tmp_path):
    program = """
import torch, forestock
from forestock.demo.files import write_files
write_files(".")
(torch.rand(2000, 2000) @ torch.rand(2000, 2000)).sum()
forestock.transit_backtest("shipments.csv", models="lightgbm,trees")
forestock.forecast("sales.csv", save="model")
forestock.forecast("sales.csv", load="model")
"""
    threads = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=threads, check=True)
