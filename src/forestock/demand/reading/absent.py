"""What a missing row means."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.demand.panel import Panel
from forestock.messages import Note, Term, Text, count, unknown
from forestock.tables import roles

MEANINGS = ("zero", "unknown")
BY_CHANCE = 0.001  # small, since a shop has thousands of slow sellers


class Guess(NamedTuple):
    meaning: str
    reason: Text


IS_A_LOG = Guess("zero", Text("the file is a log of sales"))
LISTS_ONLY_SALES = Guess("zero", Text("the file lists only sales"))
WRITES_ITS_ZEROS = Guess("unknown", Text("the file writes its zeros"))
LACKS_WHOLE_PERIODS = Guess("unknown", Text("whole periods are missing"))
NEVER_NEAR_ZERO = Guess("unknown", Text("these series never come near zero"))


def with_absent_rows(
    panel: Panel, present: Bools, stop: int, absent: str | None, opened: Ints | None, notes: list[Note]
) -> tuple[Floats, str | None]:
    """The sales with any zeros filled in, and the meaning of a missing row that was given or guessed.

    `present` says which cells have a row. Only the periods before `stop` can lack one.
    If the sales are a log, `opened` has the first period of each series' location.
    """
    if absent not in (None, *MEANINGS):
        raise unknown("meaning of a missing row", absent, MEANINGS)
    sales = panel.sales
    first = _on_sale_since(panel, opened, stop) if opened is not None and absent != "unknown" else panel.first
    missing = ~present & (np.arange(panel.length) >= first[:, None])
    missing[:, stop:] = False
    gaps = missing.sum(1)
    if not gaps.any():
        return sales, absent

    reason = None
    if absent is None:
        absent, reason = IS_A_LOG if opened is not None else _guess_meaning(sales[:, :stop], missing[:, :stop], gaps)
    if absent == "zero":
        sales = np.where(missing, np.float32(0), sales)
    notes.append(Note("absent", _describe(gaps, absent, reason), "--absent", lambda: panel.rows(*np.nonzero(missing))))
    return sales, absent


def _describe(gaps: Ints, absent: str, reason: Text | None) -> Text:
    values = {
        "rows": count(gaps.sum(), "missing row"),
        "series": count(np.count_nonzero(gaps), "series"),
        "meaning": Text("sales of zero") if absent == "zero" else Term("unknown"),
    }
    if reason is None:
        return Text("{rows} in {series} taken as {meaning}.", **values)
    return Text("{rows} in {series} taken as {meaning}, since {reason}.", **values, reason=reason)


def find_openings(panel: Panel, of_whole: dict[str, int] | None) -> Ints:
    """For each series, the first period in which its location has a row. A partition is told those of the whole."""
    key = roles.having(panel.keys, "location")[:1]
    if of_whole is not None:
        labels = panel.series[key[0]] if key else pl.Series([""] * len(panel))
        return labels.replace_strict(of_whole, default=panel.length, return_dtype=pl.Int64).to_numpy()
    location = panel.groups(*key)
    opening = np.full(location.max() + 1, panel.length)
    np.minimum.at(opening, location, panel.first)
    return np.asarray(opening[location])


def _on_sale_since(panel: Panel, opened: Ints, stop: int) -> Ints:
    """A slow seller is on the shelf long before its first line. It is new only if that is too late for chance."""
    # Had it always been on sale, each period with a line would fall this late with this chance.
    chance_of_each = divide(stop - panel.first, stop - opened, 0).clip(0, 1)
    periods_with_lines = (~np.isnan(panel.sales[:, :stop])).sum(1)
    is_new = (chance_of_each**periods_with_lines < BY_CHANCE) & (periods_with_lines > 1)
    return np.where(is_new, panel.first, opened)


def _guess_meaning(sales: Floats, missing: Bools, gaps: Ints) -> Guess:
    """`sales` and `missing` are series by periods, and `gaps` counts each series' missing rows."""
    is_known = ~np.isnan(sales)
    known = is_known.sum(1)
    zeros = (sales == 0).sum()

    # Records are lost in stretches. Gaps all over, with hardly a zero among the rows, are days without a sale.
    stretches = (missing[:, 1:] & ~missing[:, :-1]).sum()
    if stretches > 0.15 * known.sum() > 1 and zeros < 0.1 * stretches:
        return LISTS_ONLY_SALES
    if zeros > 0.1 * gaps.sum() or zeros > 0.05 * known.sum():
        return WRITES_ITS_ZEROS
    if len(sales) >= 10 and missing[:, ~is_known.any(0)].sum() > 0.8 * gaps.sum():
        return LACKS_WHOLE_PERIODS

    smallest_sale = np.where(sales > 0, sales, np.inf).min(1)
    average = divide(filled(sales).sum(1), known, 0)
    comes_near_zero = smallest_sale <= np.maximum(3, 0.03 * average)
    first_to_last_row = sales.shape[1] - is_known[:, ::-1].argmax(1) - is_known.argmax(1)
    has_few_rows = known < 0.35 * first_to_last_row
    if gaps[comes_near_zero | has_few_rows].sum() >= gaps.sum() / 2:
        return LISTS_ONLY_SALES
    return NEVER_NEAR_ZERO
