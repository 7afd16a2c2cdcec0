import gc
from typing import Unpack

from forestock.jobs.workspace import serve
from forestock.options.workspace import ServeOptions


def run(folder: str, **options: Unpack[ServeOptions]) -> None:
    gc.enable()  # unlike a job, a server lives long enough to need the collector
    serve(folder, ready=lambda address: print(f"Open {address} in a browser. Ctrl+C stops.", flush=True), **options)
