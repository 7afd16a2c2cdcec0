"""A package with models in it, laid out as pip leaves one."""

import os
import sys


def install(site, monkeypatch, entries, modules, group="forestock.models", package="shop_models"):
    """Makes it visible to this process and to those that it starts. `modules` are source texts by name."""
    about = site / f"{package}-1.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = [f"{name} = {place}" for name, place in entries.items()]
    (about / "entry_points.txt").write_text("\n".join([f"[{group}]", *lines, ""]))
    for name, source in modules.items():
        (site / f"{name}.py").write_text(source, "utf-8")
        sys.modules.pop(name, None)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
