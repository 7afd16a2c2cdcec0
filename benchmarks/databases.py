"""A forecast from PostgreSQL, against the database's own export plus the same job on that file.

    python benchmarks/databases.py [--rows 10000000] [--preset fast]

It starts a server of its own on loopback, and fills it with synthetic sales. The server's CPU time is counted too.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
import psutil
from polars.testing import assert_frame_equal

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import servers

DAYS = 500
STORES = 20
FILL = """
CREATE TABLE sales AS
SELECT 'S' || series % {stores} AS store, lpad((series / {stores})::text, 6, '0') AS product,
       date '2023-01-02' + day AS date,
       floor(-ln(1 - random()) * (1 + series % 17) * (1 + (day % 7) / 6.0))::numeric(10, 2) AS quantity
FROM generate_series(0, {days} - 1) AS day, generate_series(0, {series} - 1) AS series;
"""


def cpu_seconds():
    """Of the commands that have ended, and of the server with its connections that have ended."""
    time.sleep(0.5)
    (server,) = psutil.Process().children()
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ended.ru_utime + ended.ru_stime + sum(server.cpu_times()[:4])


def timed(name, command, folder):
    before, started = cpu_seconds(), time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    wall = time.perf_counter() - started
    cpu = cpu_seconds() - before
    print(f"{name:28}{wall:8.1f} s{cpu:8.1f} s of CPU", flush=True)
    return wall, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--preset", default="default")
    given = parser.parse_args()
    os.environ["PGPASSWORD"] = servers.PASSWORD
    with servers.postgresql() as server, tempfile.TemporaryDirectory() as folder:
        url = f"postgresql://{server.username}@{server.host}:{server.port}/{server.database}"
        psql = [servers.program("psql"), url, "-X", "-q", "-c"]
        subprocess.run([*psql, FILL.format(stores=STORES, days=DAYS, series=given.rows // DAYS)], check=True)
        subprocess.run([*psql, "VACUUM ANALYZE sales"], check=True)
        job = [sys.executable, "-m", "forestock", "forecast", "--preset", given.preset, "--out"]
        export = timed("psql's \\copy to CSV", [*psql, "\\copy sales TO 'sales.csv' CSV HEADER"], folder)
        from_file = timed("forecast from that file", [*job, "a.parquet", "sales.csv"], folder)
        direct = timed("forecast from the database", [*job, "b.parquet", f"{url}#sales"], folder)
        assert_frame_equal(*(pl.read_parquet(Path(folder, name)) for name in ("a.parquet", "b.parquet")))
    wall, cpu = (ours / (first + second) for ours, first, second in zip(direct, export, from_file, strict=True))
    print(f"The two forecasts are the same. Ratio: {wall:.2f} in wall time, {cpu:.2f} in CPU time.")


if __name__ == "__main__":
    main()
