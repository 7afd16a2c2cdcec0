"""Features as a network reads them: numbers standardised, and labels apart."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, filled, mean
from forestock.demand.models.calendar_features import SINCE_HOLIDAY, UNTIL_HOLIDAY
from forestock.demand.models.design import Design
from forestock.demand.models.features import Feature, Reader
from forestock.stored import stored_as

PLACES = ("weekday", "hour")  # numbers to a tree, but labels to a network
DISTANCES = (UNTIL_HOLIDAY, SINCE_HOLIDAY)  # a network reads how near, which fades, and not how far
MOST_DEVIATIONS = 6


@stored_as(names="names", centre="centre", spread="spread", ranges="ranges")
@dataclass(frozen=True)
class Columns:
    """Features that are read side by side, and how they were standardised in training."""

    names: tuple[str, ...]
    centre: Floats
    spread: Floats
    ranges: Floats  # the lowest and highest of each, to which it is held: a network knows nothing beyond them

    @staticmethod
    def of(features: dict[str, Floats], floor: float = 0.01) -> Columns:
        """Those that vary. `floor` is added to each one's variance, so that one that barely varies stays small."""
        varying = {name: values for name, values in features.items() if np.ptp(filled(values)) > 1e-4}
        centre = filled(np.array([mean(values.ravel()) for values in varying.values()], np.float32))
        variances = [
            mean((values.ravel() - middle) ** 2) for values, middle in zip(varying.values(), centre, strict=True)
        ]
        spread = np.sqrt(filled(np.array(variances, np.float32)) + floor)
        extremes = [(np.fmin.reduce(values, None), np.fmax.reduce(values, None)) for values in varying.values()]
        ranges = (np.reshape(extremes, (-1, 2)) - centre[:, None]) / spread[:, None]
        ranges = ranges.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS).astype(np.float32)
        return Columns(tuple(varying), centre, spread, ranges)

    def matrix(self, features: dict[str, Floats], shape: tuple[int, ...]) -> Floats:
        """`shape` by features. A value that is unknown is average, and so is a feature that is absent.

        `Design.require` tells whether one may be absent.
        """
        matrix = np.zeros((len(self.names), *shape), np.float32)
        for place, name in enumerate(self.names):
            if name in features:
                column = matrix[place]
                np.multiply(features[name] - self.centre[place], 1 / self.spread[place], out=column)
                column.clip(*self.ranges[place], out=column)
                column[np.isnan(column)] = 0
        return np.moveaxis(matrix, 0, -1)


def _is_label(feature: Feature) -> bool:
    return feature.is_category or feature.name in PLACES


def labels_of(design: Design) -> dict[str, Floats]:
    """The features that a network reads as categories."""
    features = design.features.values()
    return {feature.name: np.asarray(feature.values, np.float32) for feature in features if _is_label(feature)}


def label_sizes(labels: dict[str, Floats]) -> dict[str, int]:
    """How many values each category has."""
    return {name: int(filled(values).max()) + 1 for name, values in labels.items()}


def numbers_of(design: Design, wanted: Callable[[Feature], bool]) -> dict[str, Floats]:
    """The wanted features that a network reads as numbers. Those made for the offers' trees alone are left out."""
    numbers = {
        name: np.asarray(feature.values, np.float32)
        for name, feature in design.features.items()
        if not _is_label(feature) and feature.read_by != Reader.OFFERS and wanted(feature)
    }
    return numbers | {name: np.exp(-numbers[name] / 3) for name in DISTANCES if name in numbers}
