"""Which earlier run a new one scores. Scores are only ever added to, whatever sales a run is made on."""

from dataclasses import dataclass

from forestock.demand.panel import Panel
from forestock.workspace import Workspace, log, override_book, review, runs
from forestock.workspace.runs import Run

LOOKED_AT = 12  # of the latest runs


@dataclass(frozen=True)
class LookBack:
    earlier: Run | None  # the run that was current just before these sales end
    scored: dict[str, int] | None  # its number, and the last event whose overrides count for it
    review: review.Review


def look_back(space: Workspace, read: Panel) -> LookBack:
    """Overrides are scored as they stood when the sales first came in, so that a rerun allows no hindsight."""
    recent = [runs.open_run(space, number) for number in runs.numbers(space)[-LOOKED_AT:]]
    last = recent[-1] if recent else None
    earlier = _run_to_score(recent, read)
    if earlier is None:
        return LookBack(None, None, review.review(last, None, read, []))
    before = [run.about["scored"] for run in recent if run.about["scored"]]
    scored = next((one for one in before if one["run"] == earlier.number), None)
    scored = scored or {"run": earlier.number, "event": log.latest(space)}
    overrides = override_book.in_force(space, earlier.first_day, scored["event"])
    return LookBack(earlier, scored, review.review(last, earlier, read, overrides))


def _run_to_score(recent: list[Run], read: Panel) -> Run | None:
    """The one with the newest sales short of these. Of several, the one that has a score, or else the latest."""
    starts = {run: review.start_in(run, read) for run in recent}
    within = [run for run, start in starts.items() if start is not None and 0 <= start < read.length]
    has_score = set(recent[-1].table("scores")["run"]) if recent else set()
    return max(within, key=lambda run: (starts[run], run.number in has_score, run.number), default=None)


def still_to_score(space: Workspace) -> int:
    """The run with the newest sales, which need not be the current one."""
    recent = [runs.open_run(space, number) for number in runs.numbers(space)[-LOOKED_AT:]]
    return max(recent, key=lambda run: (run.first_day, run.number)).number
