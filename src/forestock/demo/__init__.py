"""Synthetic data for the demo, the tests and the benchmarks. None of it is real."""

import sys
from pathlib import Path
from types import ModuleType

import forestock
from forestock.options import File


class _AlsoTheJob(ModuleType):
    """Once this package is imported, it takes the name of the function `forestock.demo`, which must go on working."""

    def __call__(self, folder: File = "forestock-demo") -> Path:
        return Path(forestock.__getattr__("demo")(folder))


sys.modules[__name__].__class__ = _AlsoTheJob
