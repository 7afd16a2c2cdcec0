"""How well vectors tell held-out links from false ones."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, chunks
from forestock.graph.edge_list import read_edge_labels
from forestock.graph.gatne import BLOCK, Gatne
from forestock.graph.graph import Graph
from forestock.graph.network import Network
from forestock.messages import Note, Text, count
from forestock.tables import Table

PAIRS_AT_ONCE = 4 * BLOCK


def roc_auc(scores: Floats, is_edge: Bools) -> float:
    """In percent, by the rank-sum formula."""
    edges = int(is_edge.sum())
    non_edges = len(scores) - edges
    ranks = pl.Series(scores).rank().to_numpy()
    wins = ranks[is_edge].sum() - edges * (edges + 1) / 2  # of an edge over a non-edge
    return float(100 * wins / max(edges * non_edges, 1))


@dataclass(frozen=True)
class Pairs:
    ends: Ints  # 2 by pairs: the sources and the targets, numbered as in the network
    is_edge: Bools

    def __len__(self) -> int:
        return len(self.is_edge)

    @staticmethod
    def join(parts: list[Pairs]) -> Pairs:
        return Pairs(np.hstack([part.ends for part in parts]), np.concatenate([part.is_edge for part in parts]))

    def with_random_targets(self, targets: range, random: np.random.Generator) -> Pairs:
        """As many non-edges: each source with a node drawn among these."""
        drawn = random.integers(targets.start, targets.stop, len(self))
        return Pairs(np.stack([self.ends[0], drawn]), np.zeros(len(self), bool))


@dataclass(frozen=True)
class HeldOut:
    network: Network
    pairs: dict[int, Pairs]  # by relation

    @staticmethod
    def read(table: Table, graph: Graph, network: Network, notes: list[Note]) -> HeldOut:
        """From a table of relation, source, target and perhaps label. Without a label, every row is an edge."""
        has_labels = "label" in map(str.lower, table.columns)
        rows = read_edge_labels(table).with_columns(
            is_edge=table.numbers(table.column("label")) > 0 if has_labels else pl.lit(True)
        )
        random = np.random.default_rng(0)
        pairs = {}
        matched_count = 0
        for number, relation in enumerate(network.relations):
            own_rows = rows.filter(relation=relation).drop_nulls("is_edge")
            parts = []
            for matched, target_kind in _match_to_links(own_rows, relation, graph, network):
                matched_count += len(matched)
                parts.append(matched)
                if matched.is_edge.all():  # a score needs non-edges too
                    parts.append(matched.with_random_targets(network.span(target_kind), random))
            if any(part.is_edge.any() for part in parts):
                pairs[number] = Pairs.join(parts)

        if not pairs:
            raise table.error(
                Text("None of its edges is between nodes of the graph."), Text("Use the graph's own ids and relations.")
            )
        if matched_count < len(rows):
            message = Text(
                "{table}: {pairs} with an unknown node or relation left out.",
                table=table.name,
                pairs=count(len(rows) - matched_count, "pair"),
            )
            notes.append(Note("unknown ids", message))
        return HeldOut(network, pairs)

    def aucs(self, model: Gatne) -> list[float]:
        """For each relation, the ROC-AUC of the cosines of its pairs' vectors."""
        return [roc_auc(self._cosines(model, relation), pairs.is_edge) for relation, pairs in self.pairs.items()]

    def mean_auc(self, model: Gatne) -> float:
        """Weighted by pairs."""
        return float(np.average(self.aucs(model), weights=[len(pairs) for pairs in self.pairs.values()]))

    def score_table(self, model: Gatne, untrained_aucs: list[float]) -> pl.DataFrame:
        """A row for each relation, and last their mean, weighted by pairs."""
        rows = pl.DataFrame(
            {
                "relation": [self.network.relations[relation] for relation in self.pairs],
                "pairs": [len(pairs) for pairs in self.pairs.values()],
                "auc": self.aucs(model),
                "untrained": untrained_aucs,
            }
        )
        means = (pl.col("auc", "untrained") * pl.col("pairs")).sum() / pl.sum("pairs")
        return rows.vstack(rows.select(pl.lit("all").alias("relation"), pl.sum("pairs"), means))

    def _cosines(self, model: Gatne, relation: int) -> Floats:
        pairs = self.pairs[relation]
        cosines = []
        for part in chunks(len(pairs), PAIRS_AT_ONCE):
            nodes, places = np.unique(pairs.ends[:, part], return_inverse=True)
            sources, targets = model.vectors(self.network, nodes, relation)[places.reshape(2, -1)]
            cosines.append(np.einsum("ij,ij->i", sources, targets))
        return np.concatenate(cosines)


def _match_to_links(rows: pl.DataFrame, relation: str, graph: Graph, network: Network) -> list[tuple[Pairs, str]]:
    """For each link of the relation, its pairs and its kind of target. A row goes to the first that knows both ids."""
    matches = []
    for link in graph.links_of(relation):
        if not len(rows):
            break
        sources = graph.numbers_of(link.source, rows["source"])
        targets = graph.numbers_of(link.target, rows["target"])
        is_known = sources.is_not_null() & targets.is_not_null()
        ends = [
            sources.filter(is_known).to_numpy() + network.span(link.source).start,
            targets.filter(is_known).to_numpy() + network.span(link.target).start,
        ]
        matches.append((Pairs(np.stack(ends), rows["is_edge"].filter(is_known).to_numpy()), link.target))
        rows = rows.filter(~is_known)
    return matches
