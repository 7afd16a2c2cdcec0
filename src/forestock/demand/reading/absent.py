"""What a missing row means."""

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.demand.panel import Panel
from forestock.messages import Note, count, unknown
from forestock.tables import roles

BY_CHANCE = 0.001  # small, since a shop has thousands of slow sellers


def with_absent_rows(
    panel: Panel, present: Bools, stop: int, absent: str | None, is_log: bool, notes: list[Note]
) -> tuple[Floats, str | None]:
    """The sales, and the meaning that was given or guessed."""
    if absent not in (None, "zero", "unknown"):
        raise unknown("meaning of a missing row", absent, ["zero", "unknown"])
    sales = panel.sales
    first = _on_sale_since(panel, stop) if is_log and absent != "unknown" else panel.first
    missing = ~present & (np.arange(panel.length) >= first[:, None])
    missing[:, stop:] = False
    gaps = missing.sum(1)
    if not gaps.any():
        return sales, absent
    reason = ""
    if absent is None and is_log:
        absent, reason = "zero", ", since the file is a log of sales"
    elif absent is None:
        absent, reason = _guess_absent(sales[:, :stop], missing[:, :stop], gaps)
    if absent == "zero":
        sales = np.where(missing, np.float32(0), sales)
    meaning = "sales of zero" if absent == "zero" else "unknown"
    text = f"{count(int(gaps.sum()), 'missing row')} in {(gaps > 0).sum():,} series taken as {meaning}{reason}."
    notes.append(Note("absent", text, "--absent", lambda: panel.rows(*np.nonzero(missing))))
    return sales, absent


def _on_sale_since(panel: Panel, stop: int) -> Ints:
    """A slow seller is on the shelf long before its first line. It is new only if that is too late for chance."""
    location = panel.groups(*roles.having(panel.keys, "location")[:1])
    opened = np.full(location.max() + 1, panel.length)
    np.minimum.at(opened, location, panel.first)
    since = opened[location]
    periods_with_lines = (~np.isnan(panel.sales[:, :stop])).sum(1)
    # Each of them would fall in the part after the first with this chance.
    share = divide(stop - panel.first, stop - since, 0).clip(0, 1)
    is_new = (share**periods_with_lines < BY_CHANCE) & (periods_with_lines > 1)
    return np.where(is_new, panel.first, since)


def _guess_absent(sales: Floats, missing: Bools, gaps: Ints) -> tuple[str, str]:
    zeros, known = (sales == 0).sum(), (sales == sales).sum(1)
    # Records are lost in stretches. Gaps all over, with hardly a zero among the rows, are days without a sale.
    stretches = (missing[:, 1:] & ~missing[:, :-1]).sum()
    if stretches > 0.15 * known.sum() > 1 and zeros < 0.1 * stretches:
        return "zero", ", since the file lists only sales"
    if zeros > 0.1 * gaps.sum() or zeros > 0.05 * known.sum():
        return "unknown", ", since the file writes its zeros"
    if len(sales) >= 10 and missing[:, np.isnan(sales).all(0)].sum() > 0.8 * gaps.sum():
        return "unknown", ", since whole periods are missing"
    inside = sales.shape[1] - (sales == sales)[:, ::-1].argmax(1) - (sales == sales).argmax(1)
    smallest = np.where(sales > 0, sales, np.inf).min(1)
    slow = (smallest <= np.maximum(3, 0.03 * divide(filled(sales).sum(1), known, 0))) | (known < 0.35 * inside)
    if gaps[slow].sum() >= gaps.sum() / 2:
        return "zero", ", since the file lists only sales"
    return "unknown", ", since these series never come near zero"
