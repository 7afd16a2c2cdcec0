"""Sales that are not demand: returns, sold-out periods, bulk orders and outliers."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, blocks, divide, filled, mean, quantile
from forestock.demand.panel import Panel
from forestock.demand.windows import Running
from forestock.messages import Note, count

Cells = tuple[Ints, Ints]


def _changed(panel: Panel, cells: Cells, after: Floats | float, step: str, text: str, notes: list[Note]) -> Floats:
    """The sales with these cells replaced, and a note that says so."""
    if not len(cells[0]):
        return panel.sales
    sales, before = panel.sales.copy(), panel.sales[cells]
    sales[cells] = after
    after = sales[cells]
    touched = np.bincount(cells[0], minlength=len(panel)) > 0
    text = f"{count(len(before), panel.calendar.every)} {text}: {panel.some(touched)}."
    labels = replace(panel, sales=panel.sales[:, :0], drivers={})  # the note must not keep the matrices alive
    flag = "in_stock" if step == "stock-outs" else f"--skip {step}"
    notes.append(Note(step, text, flag, lambda: labels.rows(*cells, before=before, after=after)))
    return sales


def _where(mask: Bools) -> Cells:
    series, periods = np.divmod(np.flatnonzero(mask), mask.shape[1])
    return series, periods


def without_returns(panel: Panel, as_unknown: bool, notes: list[Note]) -> Panel:
    """Returns are netted within a period. If they exceed its sales, what a steady seller sold is unknown."""
    cells = _where(panel.sales < 0)
    steady = mean(np.where(np.isnan(panel.sales[cells[0]]), np.nan, panel.sales[cells[0]] != 0)) > 0.5
    after = np.where(steady & as_unknown, np.nan, 0)
    text = "with more returned than sold taken as " + ("unknown, or as zero for slow sellers" if as_unknown else "zero")
    return replace(panel, sales=_changed(panel, cells, after, "returns", text, notes))


def with_lost_sales(panel: Panel, notes: list[Note]) -> Panel:
    """Demand in a sold-out period is at least its sales: its expected value given that, fitted as a censored normal."""
    if panel.sold_out is None:
        return panel
    series, periods = cells = _where(panel.sold_out & (panel.sales == panel.sales))
    sold = panel.sales[cells]
    demand = np.where(sold > 0, sold, np.nan)  # an empty shelf all period long says nothing
    hidden, open_ = np.zeros_like(sold), np.arange(len(sold) if (sold > 0).any() else 0)
    slight = 0.001 * filled(panel.sales).sum(1)
    for _ in range(12):
        if not len(open_):
            break
        before = demand[open_]
        demand[open_], hidden[open_] = _uncensored(panel, (series[open_], periods[open_]), before, hidden[open_])
        # Most series are seldom sold out, and settle at once.
        moved = np.bincount(series[open_], filled(np.abs(demand[open_] - before)), len(panel))
        open_ = open_[(moved > slight)[series[open_]]]
    text = "out of stock taken as a lower bound on demand"
    return replace(panel, sales=_changed(panel, cells, demand, "stock-outs", text, notes))


def _uncensored(panel: Panel, cells: Cells, demand: Floats, hidden: Floats) -> tuple[Floats, Floats]:
    """One step of EM: the demand in these sold-out periods, and the variance that each hides."""
    from scipy.special import log_ndtr

    (rows, series), periods, sold = np.unique(cells[0], return_inverse=True), cells[1], panel.sales[cells]
    history, reach, cycle = panel.sales[rows], panel.grain.block // 2, min(panel.grain.cycle, 168)
    history[series, periods] = demand
    level = divide(*Running(history).rolling(reach, reach))
    if panel.length > 6 * cycle:
        pattern = filled(mean(blocks(divide(history, level), cycle), 1), 1)
        level = level * pattern[:, (np.arange(panel.length) - panel.length) % cycle]
    squares = (history - level) ** 2
    squares[series, periods] += hidden
    centre, dispersion = level[series, periods], divide(mean(squares), mean(level), 1)[series]
    spread = np.sqrt(np.maximum(dispersion * centre, np.minimum(centre, (0.1 * centre) ** 2))) + 1e-9
    z = ((sold - centre) / spread).clip(-30, 30)
    hazard = np.exp(-z * z / 2 - log_ndtr(-z)) / np.sqrt(2 * np.pi)
    demand = np.where(sold > 0, np.maximum(centre + spread * hazard, sold), np.nan)
    return demand, filled(spread**2 * (1 + z * hazard - hazard**2).clip(0, 1))


def without_bulk_orders(panel: Panel, notes: list[Note]) -> Panel:
    """A rare line that is twenty times the usual one, and several periods' worth by itself."""
    if panel.lines is None or panel.largest is None:
        return panel
    lines, sales = filled(panel.lines), filled(panel.sales)
    typical = quantile(np.where(sales > 0, panel.sales, np.nan), 0.5)
    line = quantile(divide(np.where(sales > 0, sales, np.nan), lines), 0.5)
    bulk = (panel.largest > 20 * line[:, None]) & (panel.largest > 2 * typical[:, None]) & (sales > 0)
    bulk &= ((bulk.sum(1) <= np.maximum(2, 0.01 * (sales > 0).sum(1))) & (lines.sum(1) >= 30))[:, None]
    series, periods = _where(bulk)
    # Days summed to a week are rows too, and a promoted day is no bulk order: the rest must look as usual.
    rest = (sales[series, periods] - panel.largest[series, periods]).clip(0)
    lone = (rest < 4 * typical[series]) & ~_explained(panel, (series, periods))
    cells = series[lone], periods[lone]
    return replace(
        panel, sales=_changed(panel, cells, rest[lone], "bulk", "with a one-off bulk order, which is set apart", notes)
    )


def _around(values: Floats, series: Ints, periods: Ints, offsets: Ints) -> Floats:
    places = periods[:, None] + offsets
    inside = (places >= 0) & (places < values.shape[1])
    return np.where(inside, values[series[:, None], places.clip(0, values.shape[1] - 1)], np.nan)


def _explained(panel: Panel, cells: Cells) -> Bools:
    """Whether a holiday, promotion, event or price cut accounts for a peak."""
    series, periods = cells
    explained = panel.holidays.near[periods]
    for driver in panel.drivers.values():
        if driver.role in ("price", "promotion", "event") or driver.known:
            value = driver.at(series, periods)
            nearby = _around(
                driver.values[:, : panel.length], driver.row[series], periods, np.arange(-12, 13) * panel.grain.week
            )
            usual = quantile(nearby, 0.5)
            if driver.role == "price":
                explained = explained | (value < 0.93 * usual)
            elif (
                driver.role in ("promotion", "event")
                or driver.labels
                or (not (driver.values % 1 > 0).any() and np.fmax.reduce(driver.values, None) <= 1)
            ):
                explained = (
                    explained | ((value != usual) & (value == value)) | ((value > 0) & (driver.role == "promotion"))
                )
    return explained


def _peaks(panel: Panel, times: float) -> tuple[Cells, Floats, Floats]:
    """Unexplained periods that sold `times` their neighbours' third best; that third best; and the neighbours' mean."""
    sales, grain = panel.sales, panel.grain
    cut = blocks(sales, panel.block)
    selling = divide(filled(cut).sum(2), (cut > 0).sum(2))
    reach = np.arange(1, max(grain.block // 2, 12) + 1)
    # A stretch lies among the neighbours of each of its periods, so its fourth best rules out nearly all at once.
    stretches = filled(blocks(sales, len(reach)))
    standing_out = (stretches > times * np.sort(stretches)[..., -4, None]).reshape(len(sales), -1)[:, -panel.length :]
    high = (cut > 0.6 * times * selling[..., None]).reshape(len(sales), -1)[:, -panel.length :]
    series, periods = _where(high & standing_out)
    nearby = _around(sales, series, periods, np.r_[-reach, reach])
    third = np.sort(filled(nearby), 1)[:, -3]
    keep = (sales[series, periods] > times * third) & ((nearby > 0).sum(1) >= 8)
    keep &= grain.cycle < grain.year or panel.length >= 2 * grain.year  # one December is not yet an outlier
    series, periods, third, usual = series[keep], periods[keep], third[keep], mean(nearby[keep])
    slack = np.arange(-(reach_ := max(96 // grain.hours, grain.hours < 730)), reach_ + 1)
    yearly = filled(_around(sales, series, periods, np.r_[slack - grain.year, slack + grain.year])).max(1, initial=0)
    # A peak that came a year before or after, or to many series at once, is an event.
    shared = np.bincount(periods, minlength=panel.length)[periods] > max(2, 0.1 * len(panel))
    keep = ~(_explained(panel, (series, periods)) | shared | (yearly > 0.4 * sales[series, periods]))
    return (series[keep], periods[keep]), third[keep], usual[keep]


def without_outliers(panel: Panel, notes: list[Note]) -> Panel:
    cells, _, usual = _peaks(panel, 6)
    return replace(
        panel,
        sales=_changed(
            panel,
            cells,
            usual,
            "outliers",
            "far above the rest, for no known reason, replaced by the level around",
            notes,
        ),
    )


def with_smoothing(panel: Panel, notes: list[Note]) -> Panel:
    """Lesser peaks stay in what the model must foresee, and in its ranges, but do not lift the level."""
    cells, third, _ = _peaks(panel, 2.5)
    return replace(
        panel,
        smoothed=_changed(
            panel, cells, 1.5 * third, "smoothing", "with a lone peak, damped when judging the level", notes
        ),
    )
