"""How well vectors tell held-out links from false ones."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, chunks
from forestock.graph.build import edge_labels
from forestock.graph.gatne import BLOCK, Gatne
from forestock.graph.network import Network
from forestock.graph.store import Graph
from forestock.messages import Note, count
from forestock.tables import Table


def roc_auc(scores: Floats, is_edge: Bools) -> float:
    """In percent, by the rank-sum formula."""
    true, ranks = int(is_edge.sum()), pl.Series(scores).rank().to_numpy()
    return float(100 * (ranks[is_edge].sum() - true * (true + 1) / 2) / max(true * (len(scores) - true), 1))


@dataclass(frozen=True)
class HeldOut:
    network: Network
    pairs: dict[int, tuple[Ints, Bools]]  # by relation: sources and targets, and which pairs are links

    @staticmethod
    def of(table: Table, graph: Graph, network: Network, notes: list[Note]) -> "HeldOut":
        rows = edge_labels(table).with_columns(
            edge=table.numbers(table.column("label")) > 0 if "label" in map(str.lower, table.columns) else pl.lit(True)
        )
        pairs, random, used = {}, np.random.default_rng(0), 0
        for relation, name in enumerate(network.relations):
            left, ends, edges = rows.filter(relation=name).drop_nulls("edge"), [], []
            for link in (link for link in graph.edges if link.relation == name and len(left)):
                found = [graph.numbers(link.source, left["source"]), graph.numbers(link.target, left["target"])]
                known = found[0].is_not_null() & found[1].is_not_null()
                sources, targets = (
                    numbers.filter(known).to_numpy() + network.span(kind).start
                    for numbers, kind in zip(found, link[1:], strict=True)
                )
                edge, left = left["edge"].filter(known).to_numpy(), left.filter(~known)
                used += len(edge)
                ends.append([sources, targets])
                edges.append(edge)
                if edge.all():  # without non-edges, each source is also paired with a node drawn at random
                    span = network.span(link.target)
                    ends.append([sources, random.integers(span.start, span.stop, len(edge))])
                    edges.append(~edge)
            if any(edge.any() for edge in edges):
                pairs[relation] = np.hstack(ends), np.concatenate(edges)
        if not pairs:
            raise table.error(
                "None of its edges is between nodes of the graph.", "Use the graph's own ids and relations."
            )
        if used < len(rows):
            notes.append(
                Note(
                    "unknown ids",
                    f"{table.name}: {count(len(rows) - used, 'pair')} with an unknown node or relation left out.",
                )
            )
        return HeldOut(network, pairs)

    def aucs(self, model: Gatne) -> list[float]:
        """Of the cosine of each pair's vectors, for each relation."""
        aucs = []
        for relation, (ends, edge) in self.pairs.items():
            cosines = []
            for part in chunks(len(edge), 4 * BLOCK):
                nodes, index = np.unique(ends[:, part], return_inverse=True)
                vectors = model.vectors(self.network, nodes, relation)[index.reshape(2, -1)]
                cosines.append(np.einsum("ij,ij->i", *vectors))
            aucs.append(roc_auc(np.concatenate(cosines), edge))
        return aucs

    def auc(self, model: Gatne) -> float:
        return float(np.average(self.aucs(model), weights=[len(edge) for _, edge in self.pairs.values()]))

    def table(self, model: Gatne, untrained: list[float]) -> pl.DataFrame:
        """A row for each relation, and last their mean, weighted by pairs."""
        rows = pl.DataFrame(
            {
                "relation": [self.network.relations[relation] for relation in self.pairs],
                "pairs": [len(edge) for _, edge in self.pairs.values()],
                "auc": self.aucs(model),
                "untrained": untrained,
            }
        )
        means = (pl.col("auc", "untrained") * pl.col("pairs")).sum() / pl.sum("pairs")
        return rows.vstack(rows.select(pl.lit("all").alias("relation"), pl.sum("pairs"), means))
