"""Features of prices, promotions and the other drivers."""

from collections.abc import Iterator
from enum import Enum
from functools import partial

import numpy as np
import polars as pl

from forestock.arrays import Floats, blocks, divide, filled, last_true, mean
from forestock.demand.models.features import MEAN, REGRESSION, Feature, Reader, category, label_codes
from forestock.demand.panel import PRICES, is_flag
from forestock.demand.patterns.lift import mean_of_rivals, shelves
from forestock.demand.patterns.lookback import HOLIDAY, LIFT, RIVALS, Lookback
from forestock.demand.patterns.rows import Rows, at
from forestock.demand.windows import Running, Spans

DEEP = 0.1  # the variance of a lift's logarithm, from which offers count as deep

PULL = "pull"
STEADY_LEVEL = "steady level"
OFFERS_SAY = "offers' say"
IN_A_WARM_UP = "in a warm-up"


class Aspect(Enum):
    """The features that a driver can have. Each value ends a stored name."""

    VALUE = ""
    TYPE = ": type"
    NOW = ": now"
    LATELY = ": lately"
    AGAINST_LATELY = ": against lately"
    ITSELF = ": itself"
    JUST_BEFORE = ": just before"
    RIVALS = ": rivals"
    IN_A_WARM_UP = ": in a warm-up"
    OPENING = ": opening"
    CLOSING = ": closing"
    WARM_UP = ": warm-up"
    DIP_AFTER = ": dip after"
    DEPTH = ": depth"

    def of(self, driver: str) -> str:
        """The feature's name."""
        return f"driver {driver}{self.value}"


class Labelled:
    """A driver whose values are labels, such as a promotion's type. `labels` are those seen in training."""

    def __init__(self, lookback: Lookback, name: str, labels: list[str]) -> None:
        self.name = name
        self.driver = lookback.panel.drivers[name]
        # A promotion of a new type is most like the most common promotion, not like none.
        code_of_new = 1.0 if self.driver.role == "promotion" else 0.0
        self.codes = filled(label_codes(pl.Series(self.driver.labels or [""]), labels), code_of_new)

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        label = self.driver.at(rows.series, rows.target).astype(int).clip(0, len(self.codes) - 1)
        yield category(Aspect.TYPE.of(self.name), self.codes[label], self.name)


class Measured:
    """A driver as a number: at the target if it is known ahead, and against its own recent past."""

    def __init__(self, lookback: Lookback, name: str) -> None:
        panel = lookback.panel
        self.name = name
        self.panel = panel
        self.driver = driver = panel.drivers[name]
        self.is_price = driver.role in PRICES
        values = np.sign(driver.values) if driver.labels else driver.values  # a promotion of any type
        if self.is_price:
            values = np.log(divide(values, values[:, : panel.length].mean(1, keepdims=True), 1).clip(0.01))
        self.values = values  # the driver's rows by periods
        self.past = Running(values[:, : panel.length])
        # No promotion is the ordinary state; of anything else, its mean is.
        self.ordinary = values[:, : panel.length].mean(1) * (not is_flag(driver))
        self.rivals = None
        is_offer = driver.known and driver.role in ("price", "promotion") and len(values) > 1
        shelf = shelves(panel) if is_offer else None
        if shelf is not None:
            self.rivals = mean_of_rivals(values[driver.row], np.sqrt(lookback.usual), shelf, alone=0)

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        spans = Spans.of(self.panel.grain)
        row = self.driver.row[rows.series].astype(int)
        now, lately, usually = (
            filled(self.past.mean(row, rows.origin - periods + 1, rows.origin))
            for periods in (spans.few, spans.recent, spans.long)
        )
        if self.driver.known:
            return self._at_the_target(rows, now, lately, usually)
        return self._at_the_origin(rows, now, lately, usually)

    def _at_the_target(self, rows: Rows, now: Floats, lately: Floats, usually: Floats) -> Iterator[Feature]:
        name = self.name
        row = self.driver.row[rows.series].astype(int)
        value = at(self.values, row, rows.target)
        ordinary = self.ordinary[row]
        sign = -1 if self.is_price else 0
        reference = usually * self.is_price  # only a price is measured against its usual value
        signed = partial(Feature, sign=sign, topic=name)
        yield signed(Aspect.VALUE.of(name), value - reference, MEAN, ordinary=ordinary - reference)
        yield signed(Aspect.AGAINST_LATELY.of(name), value - lately, MEAN, ordinary=ordinary - lately)
        yield signed(Aspect.ITSELF.of(name), value, Reader.OFFERS, ordinary=ordinary)
        yield Feature(Aspect.NOW.of(name), now - lately, REGRESSION)
        if not self.is_price:
            just_before = at(self.values, row, rows.target - 1)
            yield Feature(Aspect.JUST_BEFORE.of(name), just_before, MEAN, topic=name, ordinary=ordinary)
        if self.rivals is not None:
            yield Feature(Aspect.RIVALS.of(name), at(self.rivals, rows.series, rows.target), MEAN, topic=RIVALS)

    def _at_the_origin(self, rows: Rows, now: Floats, lately: Floats, usually: Floats) -> Iterator[Feature]:
        name = self.name
        size = 1 if self.is_price else np.abs(usually) + 1e-6
        shared = len(self.values) < len(self.driver.row) / 4 or len(self.values) <= 2
        readers = REGRESSION if shared else MEAN
        for aspect, change in ((Aspect.NOW, now - lately), (Aspect.LATELY, lately - usually)):
            yield Feature(aspect.of(name), (change / size).clip(-3, 3), readers, topic=name, shared=shared)

        holidays = self.panel.holidays
        if self.driver.role == "traffic" and holidays.names:
            # Seen from an event's warm-up, visits and carts tell how large the event itself will be.
            same_event = holidays.festival[rows.origin] == holidays.festival[rows.target]
            warming_up = same_event & (holidays.offset[rows.origin] < 0) & holidays.during[rows.target]
            interest = np.log(divide(now, lately, 1).clip(0.1, 10))
            yield Feature(Aspect.IN_A_WARM_UP.of(name), interest * warming_up, MEAN, topic=name)
            yield Feature(IN_A_WARM_UP, warming_up, REGRESSION, topic=HOLIDAY)


class Campaigns:
    """How far into a promotion or event a period is, how much is left, and its warm-up and the dip after."""

    def __init__(self, lookback: Lookback, name: str) -> None:
        self.name = name
        self.panel = lookback.panel
        self.driver = lookback.panel.drivers[name]
        self.is_on = self.driver.values != 0
        switches = np.diff(self.is_on, prepend=self.is_on[:, :1])  # the first period of each new state
        self.last_switch = last_true(switches)
        from_the_end = last_true(np.roll(switches, -1)[:, ::-1])[:, ::-1]
        self.next_switch = switches.shape[1] - from_the_end

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        name = self.name
        week = self.panel.grain.week
        far = 99 * week
        row = self.driver.row[rows.series].astype(int)
        is_on = at(self.is_on, row, rows.target)
        last_switch = at(self.last_switch, row, rows.target)
        next_switch = at(self.next_switch, row, rows.target)
        since = np.where(last_switch < 0, far, rows.target - last_switch).astype(np.float32)
        # Training must not see further into the plan than a forecast does.
        unseen = next_switch > rows.origin + self.panel.horizon
        until = np.where(unseen, far, next_switch - rows.target - 1).astype(np.float32)
        just_switched = np.exp(-1.5 * since / week)
        about_to_switch = np.exp(-1.5 * until / week)
        yield Feature(Aspect.OPENING.of(name), just_switched * is_on, MEAN, topic=name)
        yield Feature(Aspect.CLOSING.of(name), about_to_switch * is_on, MEAN, topic=name)
        yield Feature(Aspect.WARM_UP.of(name), about_to_switch * ~is_on, REGRESSION, topic=name)
        yield Feature(Aspect.DIP_AFTER.of(name), just_switched * ~is_on, REGRESSION, topic=name)


class Pull:
    """What offers do for a series' rivals at the target, against what they did lately."""

    def __init__(self, lookback: Lookback, pull: Floats) -> None:
        self.pull = pull
        self.past = Running(pull[:, : lookback.panel.length])
        self.periods = Spans.of(lookback.grain).recent

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        lately = filled(self.past.mean(rows.series, rows.origin - self.periods + 1, rows.origin))
        yield Feature(PULL, at(self.pull, rows.series, rows.target) - lately, MEAN | Reader.OFFERS, topic=RIVALS)


class Steady:
    """For the offers' trees: each series' level over the last year, and how much say they should have in it."""

    def __init__(self, lookback: Lookback) -> None:
        length = lookback.panel.length
        start = length - Spans.of(lookback.grain).long
        self.level = lookback.level.mean(np.arange(len(lookback.panel)), start, length - 1)
        depth = np.log(lookback.factors[LIFT][:, max(start, 0) : length]).var(1)
        # A year's level is no guide to a series with a trend, a season or a new level.
        steadiness = ((0.5 - _drift(lookback)) / 0.2).clip(0, 1)
        self.say = np.minimum(depth / DEEP, 1) * steadiness

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        yield Feature(STEADY_LEVEL, np.log(np.fmax(self.level[rows.series], 0.01 * scale)), Reader.OFFERS)
        yield Feature(OFFERS_SAY, self.say[rows.series], Reader.OFFERS)


def _drift(lookback: Lookback) -> Floats:
    """The share of each series' variance over two years that lies between quarters, beyond chance."""
    grain = lookback.grain
    weekly = mean(blocks(lookback.base[:, -2 * grain.year :], grain.week))
    logs = np.log(weekly + 0.1 * lookback.usual[:, None] + 1e-9)
    quarter = grain.year // grain.week // 4
    quarters = blocks(logs, quarter)
    deviations = (quarters - mean(quarters, keepdims=True)).reshape(len(logs), -1)
    variance_within = mean(deviations**2) * quarter / (quarter - 1)
    variance = mean((logs - mean(logs, keepdims=True)) ** 2)
    return 1 - divide(variance_within, variance, 0)


class Depth:
    """The paid price against the list price."""

    def __init__(self, lookback: Lookback, paid: str, listed: str) -> None:
        self.name = paid
        self.paid = lookback.panel.drivers[paid]
        self.listed = lookback.panel.drivers[listed]

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        ratio = divide(self.paid.at(rows.series, rows.target), self.listed.at(rows.series, rows.target), 1)
        depth = np.log(ratio.clip(0.1, 2))
        yield Feature(Aspect.DEPTH.of(self.name), depth, MEAN | Reader.OFFERS, sign=-1, topic=self.name)
