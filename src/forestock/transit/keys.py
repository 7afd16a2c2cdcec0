"""Names of nodes, lanes and routes, and their numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.stored import stored_as

LINK = "\x1f"  # between the nodes in the name of a lane or route
END = "\x1e"  # after each name


def tidy_names(labels: pl.Series) -> pl.Series:
    return labels.str.replace_all(f"[{LINK}{END}]", " ")


@stored_as(text="text")
@dataclass(frozen=True)
class Keys:
    """Distinct names in order. They are one text, which is stored and read far quicker than a list."""

    text: str

    @staticmethod
    def of(labels: pl.Series) -> "Keys":
        return Keys((labels.drop_nulls().unique().sort() + END).str.join("").item())

    @cached_property
    def names(self) -> pl.Series:
        return pl.Series([self.text]).str.split(END)[0][:-1].alias("name")  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.names)

    def find(self, labels: pl.Series) -> Ints:
        """The number of each label, or -1."""
        if len(labels) * 4 < len(self):  # a join would read every name
            places = self.names.search_sorted(labels := labels.cast(pl.String)).clip(0, len(self) - 1)
            return np.where((self.names.gather(places) == labels).fill_null(False), places.cast(pl.Int64), -1)
        numbered = self.names.to_frame().with_row_index("number")
        found = labels.cast(pl.String).to_frame("name").join(numbered, "name", "left", maintain_order="left")
        return found["number"].cast(pl.Int64).fill_null(-1).to_numpy()


NONE = Keys("")
