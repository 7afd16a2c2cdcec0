"""A node's nearest neighbours, by the cosine of their vectors."""

import polars as pl

from forestock.graph.graph import MOST_SUGGESTED
from forestock.graph.settings import SimilarSettings
from forestock.messages import InputError, Text, some, unknown
from forestock.tables.vectors import Vectors


def find_similar(vectors: Vectors, settings: SimilarSettings) -> pl.DataFrame:
    """The `node` and `similarity` of the nearest nodes of the same kind, the nearest first."""
    kind, label = _split_about(vectors, settings.about)
    nodes, unit_vectors = vectors.of(kind)
    row = nodes.index_of(label)
    if row is None:
        raise unknown("node", label, nodes.head(MOST_SUGGESTED))
    cosines = (unit_vectors @ unit_vectors[row]).astype(float)
    others = pl.DataFrame({"node": nodes, "similarity": cosines}).filter(pl.col("node") != label)
    return others.sort("similarity", descending=True, maintain_order=True).head(settings.top)


def _split_about(vectors: Vectors, about: str) -> tuple[str, str]:
    """The kind and the id, from KIND:ID, or from an id that only one kind has."""
    prefix, _, label = about.partition(":")
    kinds = [kind for kind in vectors.kinds() if kind.lower() == prefix.lower()]
    if not kinds:
        label = about
        kinds = vectors.nodes.filter(node=label)["kind"].unique().sort().to_list()
    if not kinds:
        raise unknown("node", label, vectors.nodes["node"].head(MOST_SUGGESTED).unique().sort())
    if len(kinds) > 1:
        raise InputError(
            Text('"{label}" is an id in several kinds of node: {kinds}.', label=about, kinds=some(kinds)),
            Text("Say which, as in --about {kind}:{label}.", kind=kinds[0], label=about),
        )
    return kinds[0], label
