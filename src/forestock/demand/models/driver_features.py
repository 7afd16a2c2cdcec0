"""What the global model sees of prices, promotions and the other drivers."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl

from forestock.arrays import Floats, blocks, divide, filled, last_true, mean
from forestock.demand.models.features import Feature, codes
from forestock.demand.panel import PRICES, is_flag
from forestock.demand.patterns.lift import of_rivals, shelves
from forestock.demand.patterns.lookback import HOLIDAY, RIVALS, Lookback
from forestock.demand.patterns.rows import Rows, at
from forestock.demand.windows import Running

DEEP = 0.1  # the variance of a lift's logarithm, from which offers count as deep


class Labelled:
    def __init__(self, look: Lookback, name: str, labels: list[str]) -> None:
        self.name, self.driver = name, look.panel.drivers[name]
        # A promotion of a new type is most like the most common promotion, not like none.
        self.codes = filled(
            codes(pl.Series(self.driver.labels or [""]), labels), float(self.driver.role == "promotion")
        )

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        code = self.driver.at(rows.series, rows.target).astype(int).clip(0, len(self.codes) - 1)
        yield Feature(f"driver {self.name}: type", self.codes[code], "c", topic=self.name)


class Measured:
    """A number: at the target if it is known ahead, and against its own recent past."""

    def __init__(self, look: Lookback, name: str) -> None:
        self.name, self.driver, self.look, panel = name, look.panel.drivers[name], look, look.panel
        self.is_price, values = self.driver.role in PRICES, self.driver.values
        values = np.sign(values) if self.driver.labels else values  # a promotion of any type
        if self.is_price:
            values = np.log(divide(values, values[:, : panel.length].mean(1, keepdims=True), 1).clip(0.01))
        self.values, self.running, self.rivals = values, Running(values[:, : panel.length]), None
        # No promotion is the ordinary state; of anything else, its mean is.
        self.ordinary = values[:, : panel.length].mean(1) * (not is_flag(self.driver))
        offer = self.driver.known and self.driver.role in ("price", "promotion") and len(values) > 1
        if offer and (shelf := shelves(panel)) is not None:
            self.rivals = of_rivals(values[self.driver.row], np.sqrt(look.usual), shelf, alone=0)

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        name, origin, windows = f"driver {self.name}", rows.origin, self.look.grain.windows
        row, own = self.driver.row[rows.series].astype(int), partial(Feature, topic=self.name)
        now, lately, usual = (
            filled(self.running.mean(row, origin - n + 1, origin)) for n in (windows[1], windows[4], windows[-1])
        )
        if not self.driver.known:
            size = 1 if self.is_price else np.abs(usual) + 1e-6
            shared = len(self.values) < len(self.driver.row) / 4 or len(self.values) <= 2
            moved = ((now - lately) / size).clip(-3, 3)
            yield own(f"{name}: now", moved, "l" if shared else "lt", shared=shared)
            yield own(f"{name}: lately", ((lately - usual) / size).clip(-3, 3), "l" if shared else "lt", shared=shared)
            if self.driver.role == "traffic":
                yield from self._warm_up(rows, own, np.log(divide(now, lately, 1).clip(0.1, 10)))
            return
        value, sign, ordinary = at(self.values, row, rows.target), -self.is_price, self.ordinary[row]
        yield own(name, value - usual * self.is_price, "lt", sign, ordinary=ordinary - usual * self.is_price)
        yield own(f"{name}: against lately", value - lately, "lt", sign, ordinary=ordinary - lately)
        yield own(f"{name}: itself", value, "o", sign, ordinary=ordinary)
        yield Feature(f"{name}: now", now - lately, "l")
        if not sign:
            yield own(f"{name}: just before", at(self.values, row, rows.target - 1), "lt", ordinary=ordinary)
        if self.rivals is not None:
            yield Feature(f"{name}: rivals", at(self.rivals, rows.series, rows.target), "lt", topic=RIVALS)

    def _warm_up(self, rows: Rows, own: Callable[..., Feature], interest: Floats) -> Iterator[Feature]:
        """Seen from an event's warm-up, visits and carts tell how large the event itself will be."""
        holidays, origin, target = self.look.panel.holidays, rows.origin, rows.target
        if holidays.names:
            warming = (holidays.festival[origin] == holidays.festival[target]) & (holidays.offset[origin] < 0)
            warming &= holidays.during[target]
            yield own(f"driver {self.name}: in a warm-up", interest * warming, "lt")
            yield Feature("in a warm-up", warming, "l", topic=HOLIDAY)


class Campaigns:
    """How far into a promotion or event a period is, how much is left, and its warm-up and the dip after."""

    def __init__(self, look: Lookback, name: str) -> None:
        self.name, self.driver, self.look = name, look.panel.drivers[name], look
        self.on = self.driver.values != 0
        turns = np.diff(self.on, prepend=self.on[:, :1])
        self.last, self.next = (
            last_true(turns),
            turns.shape[1] - 1 - last_true(np.roll(turns, -1)[:, ::-1])[:, ::-1] + 1,
        )

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        row, target, reach = self.driver.row[rows.series].astype(int), rows.target, self.look.grain.week
        on, last = at(self.on, row, target), at(self.last, row, target)
        since = np.where(last < 0, 99 * reach, target - last).astype(np.float32)
        # Training must not see further into the plan than a forecast does.
        turn = at(self.next, row, target)
        until = np.where(turn > rows.origin + self.look.panel.horizon, 99 * reach, turn - target - 1).astype(np.float32)
        early, late = np.exp(-1.5 * since / reach), np.exp(-1.5 * until / reach)
        for name, values in {
            "opening": early * on,
            "closing": late * on,
            "warm-up": late * ~on,
            "dip after": early * ~on,
        }.items():
            yield Feature(f"driver {self.name}: {name}", values, "lt" if name.endswith("ing") else "l", topic=self.name)


class Pull:
    """What offers do for a series' rivals at the target, against what they did lately."""

    def __init__(self, look: Lookback, pull: Floats) -> None:
        self.pull, self.running, self.span = pull, Running(pull[:, : look.panel.length]), look.grain.windows[4]

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        lately = filled(self.running.mean(rows.series, rows.origin - self.span + 1, rows.origin))
        yield Feature("pull", at(self.pull, rows.series, rows.target) - lately, "lto", topic=RIVALS)


class Steady:
    """For the offers' trees: each series' level over the last year, and how much say they should have in it."""

    def __init__(self, look: Lookback) -> None:
        length, span = look.panel.length, look.grain.windows[-1]
        self.level = look.level.mean(np.arange(len(look.panel)), length - span, length - 1)
        depth = np.log(look.factors["lift"][:, max(length - span, 0) : length]).var(1)
        # A year's level is no guide to a series with a trend, a season or a new level.
        self.say = np.minimum(depth / DEEP, 1) * ((0.5 - _drift(look)) / 0.2).clip(0, 1)

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        yield Feature("steady level", np.log(np.fmax(self.level[rows.series], 0.01 * scale)), "o")
        yield Feature("offers' say", self.say[rows.series], "o")


def _drift(look: Lookback) -> Floats:
    """The share of each series' variance over two years that lies between quarters, beyond chance."""
    year, week = look.grain.year, look.grain.week
    logs = np.log(mean(blocks(look.base[:, -2 * year :], week)) + 0.1 * look.usual[:, None] + 1e-9)
    quarters = blocks(logs, size := year // week // 4)
    within = (quarters - mean(quarters, keepdims=True)).reshape(len(logs), -1)
    return 1 - divide(mean(within**2) * size / (size - 1), mean((logs - mean(logs, keepdims=True)) ** 2), 0)


class Depth:
    """The paid price against the list price."""

    def __init__(self, look: Lookback, paid: str, listed: str) -> None:
        self.name, self.paid, self.listed = paid, look.panel.drivers[paid], look.panel.drivers[listed]

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        ratio = divide(self.paid.at(rows.series, rows.target), self.listed.at(rows.series, rows.target), 1)
        yield Feature(f"driver {self.name}: depth", np.log(ratio.clip(0.1, 2)), "lto", -1, topic=self.name)
