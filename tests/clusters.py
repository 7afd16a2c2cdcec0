"""A real Dask cluster on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from distributed import Client


@contextmanager
def dask_cluster(folder):
    """A client, and two workers that are each a process of their own. They can import the tests' own models."""
    file, dask = folder / "scheduler.json", [sys.executable, "-m", "dask"]
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    worker = [*dask, "worker", *common, "--no-nanny", "--nthreads", "1"]
    commands = [[*dask, "scheduler", *common, "--port", "0"], worker, worker]
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths}
    processes = [subprocess.Popen(one, stderr=subprocess.DEVNULL, cwd=folder, env=environment) for one in commands]
    try:
        with Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, 60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
