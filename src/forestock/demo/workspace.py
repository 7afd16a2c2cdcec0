"""The demo's folder as a workspace in which a planner has been at work for some weeks."""

import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from forestock.demo.chain import LAST_DAY
from forestock.messages import Progress, silent
from forestock.options import File
from forestock.workspace import Workspace, log, override_book, replaying, settings, tasks
from forestock.workspace.draft import Draft, as_toml
from forestock.workspace.new_run import make_run
from forestock.workspace.override_book import Entry
from forestock.workspace.overrides import Override
from forestock.workspace.run_settings import RunSettings

WEEKS = 4  # of runs before today's
SETTINGS = {
    "sales": "sales.csv",
    "country": "CN",
    "drivers": ["prices.csv", "weather.csv", "oil.csv", "epidemic.csv"],
    "attributes": ["products.csv", "stations.csv"],
    "stock": "stock.csv",
    "open_orders": "open_orders.csv",
    "shipments": "shipments.csv",
    "rounds": 4,
}
PAST_ONLY = ("sales.csv", "oil.csv", "epidemic.csv")
# Weeks before today, the level, the days from then, the percent, and an invented reason. The past ones are chosen
# with hindsight, so that some help and some hurt.
OVERRIDES = (
    (3, {"station": "Station 01", "category": "diesel"}, (0, 6), -8, "Roadworks divert the lorries"),
    (2, {"product": "Hot coffee"}, (0, 6), 15, "A cold spell is expected"),
    (2, {"station": "Station 09", "category": "diesel"}, (0, 6), 10, "A building site opens nearby"),
    (1, {"station": "Station 03", "product": "95 petrol"}, (2, 6), 10, "A rival closes for repairs"),
    (0, {"station": "Station 05", "product": "Energy drink 250 ml"}, (3, 9), 40, "A road race passes the station"),
    (0, {"category": "snacks", "type": "highway"}, (7, 15), 10, "Festival gift packs at the tills"),
)


def make_workspace(folder: File, progress: Progress = silent) -> None:
    """Each earlier run sees only the sales up to its day. Only today's has stock, so only it has orders."""
    space = Workspace(Path(folder).resolve())
    for earlier in (space.runs, space.scratch, space.backups):  # of a demo that was here before
        shutil.rmtree(earlier, ignore_errors=True)
    space.decisions.unlink(missing_ok=True)
    graph = {"graph": "vectors.parquet"} if (space.folder / "vectors.parquet").exists() else {}
    space.settings.write_text(as_toml(Draft(SETTINGS | graph)), "utf-8")
    tables = {name: pl.read_csv(space.folder / name, try_parse_dates=True) for name in PAST_ONLY}
    for back in range(WEEKS, -1, -1):
        today = LAST_DAY + timedelta(1 - 7 * back)
        for _, scope, days, percent, reason in (one for one in OVERRIDES if one[0] == back):
            start, end = (today + timedelta(day) for day in days)
            with log.transaction(space, write=True) as db:
                override_book.store(
                    db, [Entry(Override(scope, start, end, "percent", percent, reason, "demo"))], "demo"
                )
        with tasks.working(space, "run"):
            progress("Making runs", (WEEKS - back) / (WEEKS + 2))
            run = make_run(space, _as_of(space, tables, today) if back else RunSettings.read(space), silent)
    with tasks.working(space, "replay"):
        progress("Playing", (WEEKS + 1) / (WEEKS + 2))
        replaying.replay_run(space, run, RunSettings.read(space), silent)


def _as_of(space: Workspace, tables: dict[str, pl.DataFrame], today: date) -> RunSettings:
    """Its fingerprint is that of no real input, so such a run never counts as up to date."""
    sales, *past = (table.filter(pl.col("date") < today) for table in tables.values())
    planned = [space.folder / name for name in ("prices.csv", "weather.csv")]
    written = settings.read(space)
    options = settings.located(space, written)
    options["sales"] = sales
    options["drivers"] = [*planned, *past]
    options.pop("stock", None)
    options.pop("graph", None)
    return RunSettings.of(space, options, written, fingerprint="")
