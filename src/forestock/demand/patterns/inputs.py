"""Which groups, attributes and drivers the global model reads. It is settled when fitting, and saved."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import blocks, divide, filled, group_sums, mean
from forestock.demand.diagnosis.keywords import KEYWORD
from forestock.demand.panel import GRAPH, Panel
from forestock.messages import Note, some
from forestock.stored import stored_as
from forestock.tables import roles

MOST_LABELS = 255


@stored_as(
    groupings="groupings",
    kinds="kinds",
    numbers="numbers",
    known="known",
    past="past",
    campaigns="campaigns",
    labels="labels",
    festivals="festivals",
    products="products",
)
@dataclass(frozen=True)
class Inputs:
    groupings: tuple[str, ...]  # the keys or attributes whose series move together, coarse to fine
    kinds: dict[str, list[str]]  # the attributes that are categories, with their labels
    numbers: tuple[str, ...]  # the other attributes
    known: tuple[str, ...]  # drivers
    past: tuple[str, ...]
    campaigns: tuple[str, ...]  # known drivers that are on for a while and then off
    labels: dict[str, list[str]]  # of the drivers that are categories
    festivals: list[str]
    products: dict[str, list[str]]  # the labels of each key, to say which are new

    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.groupings, *self.kinds, *self.numbers, *self.known, *self.past]))

    def review(self, history: Panel) -> list[Note]:
        """Notes on the labels that were not there in training."""
        now = {name: history.series[name].unique().sort().to_list() for name in self.kinds | self.products}
        now |= {
            name: list(history.drivers[name].labels[:MOST_LABELS]) for name in self.labels if name in history.drivers
        }
        before = self.kinds | self.products | self.labels
        new = {name: sorted(set(labels) - set(before[name])) for name, labels in now.items()}
        return [
            Note("new", f'New in "{name}" since the fit, and forecast from their like: {some(labels)}.')
            for name, labels in new.items()
            if labels
        ]


def choose_inputs(panel: Panel) -> Inputs:
    series = panel.series
    sizes = {
        name: size
        for name in series.columns
        if name != KEYWORD and series[name].dtype != pl.Datetime and (size := series[name].n_unique()) > 1
    }
    text = [name for name in sizes if series[name].dtype == pl.String]
    groups = [
        name
        for name, size in sizes.items()
        if size <= len(panel) / 2 and (name in text or (size <= 200 and not name.startswith(GRAPH)))
    ]
    ranked = _by_agreement(panel, groups)
    groupings: list[str] = []
    for name in ranked:  # a name and a code for the same groups count once
        if len(groupings) < 2 and all(
            series.select(name, other).n_unique() > min(sizes[name], sizes[other]) for other in groupings
        ):
            groupings.append(name)
    status = roles.having(text, "status")
    kinds = [
        name for name in dict.fromkeys([*status, *ranked, *groups]) if name in text and sizes[name] <= MOST_LABELS
    ][:5]
    kinds += [key for key in panel.keys if key in sizes and len(panel) <= 30 and key not in kinds]
    numbers = [name for name in dict.fromkeys([*ranked, *sizes]) if name not in text and not name.startswith(GRAPH)][:4]
    numbers += [name for name in sizes if name.startswith(GRAPH) and name.split()[-1] in ("1", "2", "3")]

    drivers = {
        name: panel.drivers[name] for name in [*roles.having(panel.drivers, *roles.DRIVER_ROLES), *panel.drivers]
    }
    known = [name for name, driver in drivers.items() if driver.known][:16]
    return Inputs(
        groupings=tuple(sorted(groupings, key=sizes.__getitem__)),
        kinds={name: series[name].unique().sort().to_list() for name in kinds},
        numbers=tuple(numbers),
        known=tuple(known),
        past=tuple(name for name, driver in drivers.items() if not driver.known and not driver.labels)[:6],
        campaigns=tuple(name for name in known if drivers[name].role == "promotion")[:3],
        labels={
            name: _seen(drivers[name].labels, drivers[name].values[:, : panel.length])
            for name in known
            if drivers[name].labels
        },
        festivals=sorted(panel.holidays.names),
        products={key: series[key].unique().sort().to_list() for key in panel.keys},
    )


def _seen(labels: tuple[str, ...], past: np.ndarray) -> list[str]:
    """Labels are in order of frequency, so those that are only planned come last."""
    return list(labels[: min(int(past.max()) + 1, MOST_LABELS)])


def _by_agreement(panel: Panel, columns: list[str]) -> list[str]:
    """The columns whose groups explain some of a series' ups and downs, best first."""
    if not columns:
        return []
    sample = slice(None, None, len(panel) // 5000 + 1)
    weekly = np.sqrt(mean(blocks(panel.sales[sample, -2 * panel.grain.year :], panel.grain.week)))
    change = weekly - mean(weekly, keepdims=True)
    change = filled(divide(change, np.sqrt(mean(change**2, keepdims=True))))
    change -= change.mean(0) * (change != 0)
    fits = {}
    for column in columns:
        group = panel.groups(column)[sample]
        others = (group_sums(change, group)[group] - change) / (np.bincount(group)[group, None] + 2).astype(np.float32)
        fits[column] = float(
            divide(np.vdot(others, change), np.sqrt(np.vdot(others, others) * np.vdot(change, change)), 0)
        )
    return sorted((column for column in columns if fits[column] > 0.03), key=lambda column: -round(fits[column], 4))
