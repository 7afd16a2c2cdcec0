"""New overrides against those in force. They are compared by the series and days that they cover, not by their text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from forestock.messages import Note, Text, count, some
from forestock.workspace import SETTINGS, Workspace, log, override_book
from forestock.workspace.log import Conflict, Question
from forestock.workspace.override_book import Entry
from forestock.workspace.overrides import Override, days_of, find_overlaps
from forestock.workspace.scopes import Index

REPLACE = "replace"
STACK = "stack"


@dataclass(frozen=True)
class Verdict:
    """What saving one override would mean."""

    override: Override
    is_repeat: bool = False  # the same change to the same series and days is there already
    replaces: list[Override] = field(default_factory=list)  # it is a correction of these
    overlaps: list[Override] = field(default_factory=list)  # it would apply on top of these


def _cover(override: Override, index: Index) -> tuple[object, tuple[date, date]]:
    return index.identity(override.scope), days_of(override, index.panel)


def _change(override: Override, index: Index) -> tuple[object, ...]:
    return *_cover(override, index), override.kind, round(override.amount, 6)


def judge(new: Sequence[Override], stored: Sequence[Override], index: Index) -> list[Verdict]:
    """A correction has the same series as an override in force, and its days, or else its reason and some of them."""
    known = {_change(override, index) for override in stored}
    repeated = {_change(override, index) for override in new}
    replaced = set()
    verdicts = []
    for override, places in zip(new, find_overlaps(new, stored, index), strict=True):
        if _change(override, index) in known:
            verdicts.append(Verdict(override, is_repeat=True))
            continue
        known.add(_change(override, index))
        verdict = Verdict(override)
        series, days = _cover(override, index)
        for old in (stored[place] for place in places):
            old_series, old_days = _cover(old, index)
            is_corrected = series == old_series and (days == old_days or override.reason == old.reason)
            if is_corrected and _change(old, index) not in repeated and old.id not in replaced:
                replaced.add(old.id)
                verdict.replaces.append(old)
            else:
                verdict.overlaps.append(old)
        verdicts.append(verdict)
    return [replace(one, overlaps=[old for old in one.overlaps if old.id not in replaced]) for one in verdicts]


def find_contradiction(overrides: Sequence[Override], index: Index) -> tuple[int, int] | None:
    """The places of two that give the same series and days different amounts of one kind, for one reason."""
    first: dict[object, int] = {}
    for place, override in enumerate(overrides):
        earlier = first.setdefault((_cover(override, index), override.kind, override.reason), place)
        if overrides[earlier].amount != override.amount:
            return earlier, place
    return None


def add(space: Workspace, override: Override, index: Index, answer: str = "", told: int = 0) -> None:
    """Asks first if any in force covers some of the same. An `answer` holds for those up to the event `told`."""
    override.check()
    with log.transaction(space, write=True) as db:
        stored = override_book.read_in_force(db, date.min)
        rivals = [stored[place] for place in find_overlaps([override], stored, index)[0]]
        series = index.identity(override.scope)
        alike = [rival for rival in rivals if _cover(rival, index) == (series, days_of(override, index.panel))]
        is_answered = answer in (REPLACE, STACK) and all(rival.event <= told for rival in rivals)
        if rivals and not is_answered:
            raise _question(alike or rivals, bool(alike), log.last_event(db))
        override_book.store(db, [Entry(override, alike if answer == REPLACE else [])], override.name)


def _question(rivals: list[Override], are_alike: bool, told: int) -> Question:
    described = some(map(describe, reversed(rivals)), total=len(rivals), most=3)
    on_top = {STACK: Text("Apply mine on top")}
    if are_alike:
        cause = Text("These very series and days are overridden already: {overrides}.", overrides=described)
        return Question(cause, Text("Yours is not saved yet."), {REPLACE: Text("Replace it with mine")} | on_top, told)
    cause = Text("Some of these series and days are overridden already: {overrides}.", overrides=described)
    return Question(cause, Text("Yours is not saved yet."), on_top, told)


def describe(override: Override) -> Text:
    amounts = {"percent": f"{override.amount:+g}%", "add": f"{override.amount:+,g}", "set": f"= {override.amount:,g}"}
    return Text(
        "{amount} for {scope} from {start} to {end}, by {name} ({reason})",
        amount=amounts[override.kind],
        scope=" / ".join(override.scope.values()) or Text("all sales"),
        start=override.start,
        end=override.end,
        name=override.name,
        reason=override.reason,
    )


def add_file(space: Workspace, overrides: Sequence[Override], index: Index, name: str, file: str, seen: int) -> int:
    """As its preview showed, which allowed for the event `seen`. Returns how many rows were stored."""
    with log.transaction(space, write=True) as db:
        (changed,) = db.execute("SELECT coalesce(max(coalesce(undone, event)), 0) FROM overrides").fetchone()
        verdicts = judge(overrides, override_book.read_in_force(db, date.min), index)
        entries = [Entry(verdict.override, verdict.replaces) for verdict in verdicts if not verdict.is_repeat]
        if entries and changed > seen:
            cause = Text("The overrides changed while this page was open, so this preview is out of date.")
            raise Conflict(cause, Text("Nothing was changed. Reload the page."))
        if entries:
            override_book.store(db, entries, name, file)
        return len(entries)


def follow_settings(space: Workspace, overrides: Sequence[Override], index: Index) -> list[Note]:
    """The file that the settings name is read at every run.

    A row that has left it is undone, and one that was undone in the app stays so. Nobody is there to be asked, so a
    row gives way to what a planner has entered for the same series and days.
    """
    with log.transaction(space, write=True) as db:
        in_file = {_as_written(override) for override in overrides}
        earlier = override_book.from_settings(db)
        if gone := [override for override in earlier if _as_written(override) not in in_file]:
            override_book.withdraw_from_settings(db, gone, SETTINGS)
        known = {_as_written(override) for override in earlier}
        new = [override for override in overrides if _as_written(override) not in known]
        verdicts = judge(new, override_book.read_in_force(db, date.min), index)
        giving_way = [one for one in verdicts if any(not old.is_from_settings for old in one.replaces)]
        left_out = {id(one) for one in giving_way}
        entries = [Entry(one.override) for one in verdicts if not one.is_repeat and id(one) not in left_out]
        if entries:
            override_book.store(db, entries, SETTINGS, is_from_settings=True)
    if not giving_way:
        return []
    text = Text(
        "{overrides} of the file left out, since a planner has overridden the same series and days: {rows}.",
        overrides=count(len(giving_way), "override"),
        rows=some((describe(one.override) for one in giving_way), total=len(giving_way), most=2),
    )
    return [Note("overrides", text, "--overrides")]


def _as_written(override: Override) -> tuple[object, ...]:
    """A row is known again by its text, since what it covers changes from run to run."""
    return frozenset(override.scope.items()), override.start, override.end, override.kind, override.amount
