"""Which groups, attributes and drivers the global model reads. It is settled when fitting, and saved."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import blocks, divide, filled, group_sums, mean
from forestock.demand.panel import GRAPH, KEYWORD, Driver, Panel
from forestock.demand.patterns.slow_drivers import is_slow_and_unclear
from forestock.messages import Note, Text, some
from forestock.stored import stored_as
from forestock.tables import roles

# How many of each are read, at most.
MOST_GROUPINGS = 2
MOST_CATEGORIES = 5
MOST_NUMBERS = 4
MOST_KNOWN = 16
MOST_PAST = 6
MOST_CAMPAIGNS = 3
MOST_LABELS = 255  # of a category

MOST_NUMBERED_GROUPS = 200  # a column of numbers with more values is a measure, and no code for groups
FEW_SERIES = 30  # in a panel this small, the keys themselves are categories
GRAPH_DIRECTIONS = ("1", "2", "3")  # of each key's vectors


@stored_as(
    lambda stored: {"unclear": []} | stored,
    groupings="groupings",
    categories="kinds",
    numbers="numbers",
    known="known",
    past="past",
    campaigns="campaigns",
    labels="labels",
    festivals="festivals",
    key_labels="products",
    unclear="unclear",
)
@dataclass(frozen=True)
class Inputs:
    groupings: tuple[str, ...]  # the keys or attributes whose series move together, coarse to fine
    categories: dict[str, list[str]]  # the attributes that are categories, with their labels
    numbers: tuple[str, ...]  # the other attributes
    known: tuple[str, ...]  # drivers that are known ahead
    past: tuple[str, ...]  # and those that are not
    campaigns: tuple[str, ...]  # known drivers that are on for a while and then off
    labels: dict[str, list[str]]  # of the drivers that are categories
    festivals: list[str]
    key_labels: dict[str, list[str]]  # to say which products and locations are new
    unclear: tuple[str, ...]  # known drivers that get no lift, since it could not be told from a trend

    def needed(self) -> list[str]:
        """The names of the attributes and drivers."""
        return list(dict.fromkeys([*self.groupings, *self.categories, *self.numbers, *self.known, *self.past]))

    def notes(self) -> list[Note]:
        if not self.unclear:
            return []
        text = Text(
            "These drivers move slowly, and the sales do not follow their changes, so they count for little: {names}.",
            names=some(self.unclear),
        )
        return [Note("slow drivers", text, "--drivers")]

    def review(self, history: Panel) -> list[Note]:
        """Notes on the labels that were not there in training."""
        of_series = self.categories | self.key_labels
        now = {name: set(history.series[name].unique()) for name in of_series}
        now |= {
            name: set(history.drivers[name].labels[:MOST_LABELS]) for name in self.labels if name in history.drivers
        }
        before = of_series | self.labels
        notes = []
        for name, labels in now.items():
            new = sorted(labels - set(before[name]))
            if new:
                text = Text(
                    'New in "{name}" since the fit, and forecast from their like: {labels}.',
                    name=name,
                    labels=some(new),
                )
                notes.append(Note("new", text))
        return notes


def choose_inputs(panel: Panel) -> Inputs:
    """The most telling of a history's attributes and drivers."""
    series = panel.series
    columns = [name for name in series.columns if name != KEYWORD and series[name].dtype != pl.Datetime]
    sizes = {name: series[name].n_unique() for name in columns}
    sizes = {name: size for name, size in sizes.items() if size > 1}
    text = [name for name in sizes if series[name].dtype == pl.String]
    codes = [name for name in sizes if sizes[name] <= MOST_NUMBERED_GROUPS and not name.startswith(GRAPH)]
    groups = [name for name in sizes if sizes[name] <= len(panel) / 2 and (name in text or name in codes)]
    ranked = _rank_by_agreement(panel, groups)

    candidates = dict.fromkeys([*roles.having(text, "status"), *ranked, *groups])
    categories = [name for name in candidates if name in text and sizes[name] <= MOST_LABELS][:MOST_CATEGORIES]
    if len(panel) <= FEW_SERIES:
        categories += [key for key in panel.keys if key in sizes and key not in categories]
    candidates = dict.fromkeys([*ranked, *sizes])
    numbers = [name for name in candidates if name not in text and not name.startswith(GRAPH)][:MOST_NUMBERS]
    numbers += [name for name in sizes if name.startswith(GRAPH) and name.split()[-1] in GRAPH_DIRECTIONS]

    # Drivers whose role is recognised come first.
    drivers = {
        name: panel.drivers[name] for name in [*roles.having(panel.drivers, *roles.DRIVER_ROLES), *panel.drivers]
    }
    known = [name for name, driver in drivers.items() if driver.known][:MOST_KNOWN]
    past = [name for name, driver in drivers.items() if not driver.known and not driver.labels][:MOST_PAST]
    return Inputs(
        groupings=_distinct_groupings(series, ranked, sizes),
        categories={name: series[name].unique().sort().to_list() for name in categories},
        numbers=tuple(numbers),
        known=tuple(known),
        past=tuple(past),
        campaigns=tuple(name for name in known if drivers[name].role == "promotion")[:MOST_CAMPAIGNS],
        labels={name: _labels_seen(drivers[name], panel.length) for name in known if drivers[name].labels},
        festivals=sorted(panel.holidays.names),
        key_labels={key: series[key].unique().sort().to_list() for key in panel.keys},
        unclear=tuple(name for name in known if is_slow_and_unclear(drivers[name], panel)),
    )


def _distinct_groupings(series: pl.DataFrame, ranked: list[str], sizes: dict[str, int]) -> tuple[str, ...]:
    """The best columns, coarse to fine. A name and a code for the same groups count once."""
    chosen: list[str] = []
    for name in ranked:
        if len(chosen) == MOST_GROUPINGS:
            break
        if all(series.select(name, other).n_unique() > min(sizes[name], sizes[other]) for other in chosen):
            chosen.append(name)
    return tuple(sorted(chosen, key=lambda name: sizes[name]))


def _labels_seen(driver: Driver, length: int) -> list[str]:
    """Those of the history. Labels are in order of frequency, so those that are only planned come last."""
    seen = int(driver.values[:, :length].max()) + 1
    return list(driver.labels[: min(seen, MOST_LABELS)])


def _rank_by_agreement(panel: Panel, columns: list[str]) -> list[str]:
    """The columns whose groups explain some of a series' ups and downs, best first."""
    if not columns:
        return []
    sample = slice(None, None, len(panel) // 5000 + 1)
    weekly = np.sqrt(mean(blocks(panel.sales[sample, -2 * panel.grain.year :], panel.grain.week)))
    # Each series' standardised ups and downs, less those of the whole panel.
    own = weekly - mean(weekly, keepdims=True)
    own = filled(divide(own, np.sqrt(mean(own**2, keepdims=True))))
    own -= own.mean(0) * (own != 0)
    agreement = {}
    for column in columns:
        group = panel.groups(column)[sample]
        members = (np.bincount(group)[group, None] + 2).astype(np.float32)
        others = (group_sums(own, group)[group] - own) / members
        agreement[column] = float(divide(np.vdot(others, own), np.sqrt(np.vdot(others, others) * np.vdot(own, own)), 0))
    telling = [column for column in columns if agreement[column] > 0.03]
    return sorted(telling, key=lambda column: -round(agreement[column], 4))
