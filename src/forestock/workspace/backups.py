"""Copies of the log, one for each of the last days on which it changed, and the refusal to go on without it."""

import json
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

from forestock.messages import InputError, Text
from forestock.stored.atomic import replacing
from forestock.workspace import Workspace
from forestock.workspace.durable import sync

KEPT = 14  # copies
FORGOTTEN = "decisions-forgotten"  # a file that says that the owner has given up a lost log


def copies(space: Workspace) -> list[Path]:
    """The oldest first. Each is named after its day and its last event."""
    return sorted(space.backups.glob("decisions-????-??-??-*.sqlite"))


def keep_copy(space: Workspace, db: sqlite3.Connection, event: int) -> None:
    earlier = copies(space)
    ending = f"-{event:09}.sqlite"
    if not event or any(path.name.endswith(ending) and _is_unchanged_since(space, path) for path in earlier):
        return
    today = f"decisions-{date.today()}"
    copy = space.backups / f"{today}{ending}"
    _write_copy(db, copy)
    # A copy with more events than this one stays, since an older log may have been put back by mistake.
    for path in earlier:
        if path.name.startswith(today) and path.name < copy.name:
            path.unlink(missing_ok=True)
    for path in copies(space)[:-KEPT]:
        path.unlink(missing_ok=True)


def _is_unchanged_since(space: Workspace, copy: Path) -> bool:
    return space.decisions.stat().st_mtime <= copy.stat().st_mtime


def keep_format(space: Workspace, version: int) -> None:
    """The log as an earlier release left it. This copy is never removed."""
    with closing(sqlite3.connect(space.decisions)) as db:
        _write_copy(db, space.backups / f"decisions-format-{version}.sqlite")


def _write_copy(db: sqlite3.Connection, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft, closing(sqlite3.connect(draft)) as copy:
        db.backup(copy)
    sync(path)


def refuse_if_lost(space: Workspace) -> None:
    """For a log that is missing or empty. Going on would order everything again, and let anyone in."""
    if not space.backups.exists() and not _a_run_used_it(space):
        return
    cause = Text("It is missing or empty, although this workspace has had one. It holds the orders and overrides.")
    if found := copies(space):
        newest = found[-1].relative_to(space.folder).as_posix()
        remedy = Text("Copy {copy} to its place, and run again.", copy=newest)
    else:
        remedy = Text("Put back a copy of it. To go on without them, run with --forget-decisions.")
    raise InputError(cause, remedy, space.decisions.name)


def _a_run_used_it(space: Workspace) -> bool:
    """The first format kept no copies, and made the log only once it was needed."""
    if (space.scratch / FORGOTTEN).exists():
        return False
    manifests = (json.loads(path.read_text("utf-8")) for path in space.runs.glob("[0-9]*/forestock-run.json"))
    return any(about["orders"] or about["scored"] or "overrides" in about["settings"] for about in manifests)


def forget(space: Workspace) -> None:
    """Lets a new log be made in place of one that is lost. Any copies are set aside."""
    if space.decisions.exists() and space.decisions.stat().st_size:
        cause = Text("The decisions are there, so there is nothing to forget.")
        raise InputError(cause, Text("Leave out --forget-decisions."), space.decisions.name)
    if space.backups.exists():
        space.backups.rename(space.folder / f"backups-{len(list(space.folder.glob('backups*')))}")
    (space.scratch / FORGOTTEN).touch()
