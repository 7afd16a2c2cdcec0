"""Whether two sets of sales have the same periods. A week's total beside its days would count those sales twice."""

import numpy as np

from forestock.demand.reading.spacing import spacing
from forestock.messages import InputError, Term, Text
from forestock.tables.calendar import Times

ENOUGH_DATES = 3  # to tell weeks from a few scattered days


def are_dates(times: Times) -> bool:
    """Whether distinct times only stand for their days, as 23:59 does on every row. The clocks change once."""
    days = times.astype("M8[D]")
    return len(np.unique(days)) == len(times) and len(np.unique(times - days)) <= 2


def check_same_periods(earlier: Times, later: Times) -> None:
    """Both are distinct times."""
    if are_dates(earlier):
        period = spacing(earlier)
        fits = _fit_dates(earlier, later, period)
    else:
        period = "hour" if spacing(earlier) == "hour" else "transaction"
        fits = not _are_midnights(later)
    if not fits:
        cause = Text("Its dates do not fit the sales so far, which are by {period}.", period=Term(period))
        raise InputError(cause, Text("Export it with the same periods, or let the sales start over with this file."))


def _fit_dates(earlier: Times, later: Times, period: str) -> bool:
    if not are_dates(later):
        return len(earlier) < ENOUGH_DATES and not _are_midnights(earlier)  # the first lines of a log
    if len(earlier) < ENOUGH_DATES:
        return True
    together = np.union1d(earlier.astype("M8[D]"), later.astype("M8[D]"))
    return spacing(together) == period and (len(later) < ENOUGH_DATES or spacing(later) == period)


def _are_midnights(times: Times) -> bool:
    return bool((times == times.astype("M8[D]")).all())
