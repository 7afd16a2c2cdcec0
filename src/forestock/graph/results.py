"""What the graph's jobs return."""

from dataclasses import dataclass

import polars as pl

from forestock.graph.graph import Graph, Node
from forestock.messages import Note
from forestock.tables.vectors import Vectors


@dataclass(frozen=True)
class Built:
    graph: Graph
    notes: list[Note]


@dataclass(frozen=True)
class Answer:
    """A query's rows, with what a report needs to draw its subject."""

    table: pl.DataFrame
    graph: Graph
    subject: Node | None  # the entity that the query was about, if it named one


@dataclass(frozen=True)
class Embedded:
    vectors: Vectors
    notes: list[Note]
    pairs_per_second: float | None = None  # the speed of training, if there was any
    scores: pl.DataFrame | None = None  # the ROC-AUC on `valid` in each relation, beside that of untrained vectors

    @property
    def auc(self) -> float | None:
        """Over all relations, in percent."""
        return None if self.scores is None else self.scores.item(-1, "auc")

    @property
    def table(self) -> pl.DataFrame:
        """The `node`, `kind`, `relation` and `vector` of each row."""
        return self.vectors.table
