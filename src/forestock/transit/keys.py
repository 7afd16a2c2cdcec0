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
    """With a space for each character that we keep for joining names."""
    return labels.str.replace_all(f"[{LINK}{END}]", " ")


@stored_as(text="text")
@dataclass(frozen=True)
class Keys:
    """Distinct names in order. They are one text, which is stored and read far quicker than a list."""

    text: str

    @staticmethod
    def of(labels: pl.Series) -> Keys:
        distinct = labels.drop_nulls().unique().sort()
        return Keys((distinct + END).str.join("").item())

    @cached_property
    def names(self) -> pl.Series:
        parts: pl.Series = pl.Series([self.text]).str.split(END)[0]
        return parts[:-1].alias("name")

    def __len__(self) -> int:
        return len(self.names)

    def find(self, labels: pl.Series) -> Ints:
        """The number of each label, or -1. As an index, -1 picks a last row that is kept for unseen labels."""
        labels = labels.cast(pl.String)
        if len(labels) * 4 < len(self):  # a join would read every name
            places = self.names.search_sorted(labels).clip(0, len(self) - 1)
            matches = (self.names.gather(places) == labels).fill_null(False)
            return np.asarray(np.where(matches, places.cast(pl.Int64), -1))
        numbered = self.names.to_frame().with_row_index("number")
        found = labels.to_frame("name").join(numbered, "name", "left", maintain_order="left")
        return found["number"].cast(pl.Int64).fill_null(-1).to_numpy()


NO_KEYS = Keys("")
