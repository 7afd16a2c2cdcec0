import gc
from typing import Any

from forestock.jobs.workspace import serve


def run(folder: str, **options: Any) -> None:
    gc.enable()  # unlike a job, a server lives long enough to need the collector
    serve(folder, ready=lambda address: print(f"Open {address} in a browser. Ctrl+C stops.", flush=True), **options)
