"""Features as a network reads them: numbers standardised, and labels apart."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, filled, mean
from forestock.demand.models.design import Design
from forestock.demand.models.features import Feature
from forestock.stored import stored_as

PLACES = ("weekday", "hour")  # numbers to a tree, but labels to a network
DISTANCES = ("until a holiday", "since a holiday")


@stored_as(names="names", centre="centre", spread="spread", ranges="ranges")
@dataclass(frozen=True)
class Columns:
    """Features that are read side by side, and how they were standardised in training."""

    names: tuple[str, ...]
    centre: Floats
    spread: Floats
    ranges: Floats  # the lowest and highest of each, to which it is held: a network knows nothing beyond them

    @staticmethod
    def of(features: dict[str, Floats], floor: float = 0.01) -> "Columns":
        """Most are logarithms of ratios. `floor` is added to the variance, so one that barely varies stays small."""
        varying = {name: values for name, values in features.items() if np.ptp(filled(values)) > 1e-4}
        centre = filled(np.array([mean(values.ravel()) for values in varying.values()], np.float32))
        squares = [
            mean((values.ravel() - middle) ** 2) for values, middle in zip(varying.values(), centre, strict=True)
        ]
        spread = np.sqrt(filled(np.array(squares, np.float32)) + floor)
        ends = [(np.fmin.reduce(values, None), np.fmax.reduce(values, None)) for values in varying.values()]
        ranges = (np.reshape(ends, (-1, 2)) - centre[:, None]) / spread[:, None]
        return Columns(tuple(varying), centre, spread, ranges.clip(-6, 6).astype(np.float32))

    def matrix(self, features: dict[str, Floats], shape: tuple[int, ...]) -> Floats:
        """The features come last. One that is unknown or absent is average."""
        matrix = np.zeros((len(self.names), *shape), np.float32)
        for row, name, centre, spread, ends in zip(
            matrix, self.names, self.centre, self.spread, self.ranges, strict=True
        ):
            if name in features:
                np.multiply(features[name] - centre, 1 / spread, out=row)
                row.clip(*ends, out=row)
                row[row != row] = 0
        return np.moveaxis(matrix, 0, -1)


def _is_label(feature: Feature) -> bool:
    return feature.use == "c" or feature.name in PLACES


def labels_of(design: Design) -> dict[str, Floats]:
    return {name: np.asarray(one.values, np.float32) for name, one in design.features.items() if _is_label(one)}


def label_sizes(labels: dict[str, Floats]) -> dict[str, int]:
    return {name: int(filled(values).max()) + 1 for name, values in labels.items()}


def numbers_of(design: Design, wanted: Callable[[Feature], bool]) -> dict[str, Floats]:
    numbers = {
        name: np.asarray(one.values, np.float32)
        for name, one in design.features.items()
        if not _is_label(one) and one.use != "o" and wanted(one)
    }
    return numbers | {name: np.exp(-numbers[name] / 3) for name in DISTANCES if name in numbers}
