"""From a graph to a table of vectors."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from forestock import folders
from forestock.graph.build import edge_labels
from forestock.graph.features import by_identity, describe
from forestock.graph.gatne import Gatne, Recipe
from forestock.graph.network import Network
from forestock.graph.store import Graph
from forestock.graph.training import Trained, roc_auc, state, train
from forestock.messages import InputError, Note, Progress, count, some, unknown
from forestock.options import EmbedOptions, File
from forestock.tables import Table
from forestock.tables.limits import memory
from forestock.training import choose_device, read_weights, restore, save_weights, seeded

KIND = folders.Kind("saved embedder", format=1, made_by="`graph embed --save`")
RECIPES = {
    "gatne": Recipe(
        features=True,
        edge_size=32,
        walk_length=6,
        window=1,
        epochs=5,
        rate=0.02,
        start=0.1,
        temperature=0.07,
        smoothing=2.0,
    ),
    "gatne-t": Recipe(),
    "gatne-i": Recipe(own_rows=False, features=True, rate=0.05, epochs=3),
}


@dataclass(frozen=True)
class Embedder:
    model: Gatne
    network: Network
    scales: dict[str, list[float]]

    def table(self, graph: Graph, kinds: list[str]) -> pl.DataFrame:
        """A vector for each node of these kinds, in each relation that its kind takes part in."""
        network, tables = self.network, []
        for kind in kinds:
            number, ids = network.kinds.index(kind), graph.ids(kind)
            for relation in sorted({key[0] for key in network.links if key[1] == number} or {0}):
                vectors = self.model.vectors(network, np.arange(*network.offsets[number : number + 2]), relation)
                columns = {"node": ids, "kind": kind, "relation": network.relations[relation], "vector": vectors}
                tables.append(pl.DataFrame(columns))
        return pl.concat(tables)

    def save(self, folder: File) -> None:
        fields = {"recipe": asdict(self.model.recipe), "relations": self.network.relations, "scales": self.scales}
        with folders.writing(KIND, folder, fields) as draft:
            save_weights(state(self.model), draft)


def load(graph: Graph, folder: File, device: str | None) -> Embedder:
    network = Network.of(graph)
    with folders.reading(KIND, folder) as fields:
        if tuple(fields["relations"]) != network.relations:
            raise InputError(
                f"It was trained on the relations {some(fields['relations'], most=9)}.",
                "Build the graph from the same kinds of table.",
                folder,
            )
        weights = read_weights(Path(folder))
        model = Gatne(
            Recipe(**fields["recipe"]),
            describe(graph, network, fields["scales"]),
            len(network.relations),
            weights["base"].shape[1],
            choose_device(device),
        )
        restore(state(model), weights)
        return Embedder(model, network, fields["scales"])


def fit(
    graph: Graph,
    valid: Table | None,
    meta_paths: list[list[str]],
    options: EmbedOptions,
    notes: list[Note],
    progress: Progress,
) -> tuple[Embedder, Trained]:
    network, size, seed = Network.of(graph), options.get("dimensions", 200), options.get("seed", 0)
    too_large = len(network) * size * 16 > memory() / 2
    name = options.get("model", "gatne-i" if too_large or "save" in options or "sample" in options else "gatne")
    if name not in RECIPES:
        raise unknown("model", name, RECIPES)
    recipe = RECIPES[name]
    if recipe.own_rows and (too_large or "save" in options or "sample" in options):
        cannot = "fit this graph in memory" if too_large else "serve nodes that it has not seen"
        cause = f"{name} learns a row for each node, so it cannot {cannot}."
        raise InputError(cause, "Pass --model gatne-i.")
    if recipe.own_rows and len(network.kinds) == 1:
        recipe = replace(recipe, features=False)  # a bare list of edges has no attributes
    scales: dict[str, list[float]] = {}
    described = describe(graph, network, scales) if recipe.features else None
    described = by_identity(len(network), described) if recipe.own_rows or not described else described
    share = options.get("sample", 0.1 if too_large else 1.0)
    seen = network if share == 1 else network.sampled(share, np.random.default_rng(seed))
    if not (routes := seen.routes(meta_paths)):
        raise InputError(f"A sample of {share:.0%} has no edges.", "Give --sample a larger share.")
    with seeded(seed):
        model = Gatne(recipe, described, len(network.relations), size, choose_device(options.get("device")))
    sampled = "" if share == 1 else f", trained on a sampled {share:.0%} of the nodes"
    notes.append(
        Note("model", f"{name}, {size} dimensions, on {model.device}{sampled}.", "--model, --dimensions, --device")
    )
    validate = None if valid is None else _validation(model, graph, network, valid, notes)
    return Embedder(model, network, scales), train(
        model, seen, routes, options.get("epochs", recipe.epochs), seed, validate, progress
    )


def _validation(model: Gatne, graph: Graph, network: Network, table: Table, notes: list[Note]) -> Callable[[], float]:
    """ROC-AUC of the cosine on held-out pairs, averaged over relations by their pairs."""
    pairs = edge_labels(table).with_columns(
        edge=table.numbers(table.column("label")) > 0 if "label" in map(str.lower, table.columns) else pl.lit(True)
    )
    checks, random, used = [], np.random.default_rng(0), 0
    for link in graph.edges:
        own, ends = pairs.filter(relation=link.relation), []
        for end, kind in (("source", link.source), ("target", link.target)):
            ids = graph.ids(kind)
            ends.append(
                own[end]
                .replace_strict(ids, np.arange(len(ids)) + network.offsets[network.kinds.index(kind)], default=-1)
                .to_numpy()
            )
        known = np.min(ends, 0) >= 0
        nodes, edge = np.array(ends)[:, known], own["edge"].to_numpy()[known]
        used += len(edge)
        if edge.all():  # without non-edges, each source is also paired with a node drawn at random
            kind_ = network.kinds.index(link.target)
            nodes = np.hstack(
                [nodes, [nodes[0], random.integers(network.offsets[kind_], network.offsets[kind_ + 1], len(edge))]]
            )
            edge = np.r_[edge, ~edge]
        if edge.any():
            checks.append((network.relations.index(link.relation), *np.unique(nodes, return_inverse=True), edge))
    if not checks:
        raise table.error("None of its edges is between nodes of the graph.", "Use the graph's own ids and relations.")
    if used < len(pairs):
        notes.append(
            Note(
                "unknown ids",
                f"{table.name}: {count(len(pairs) - used, 'pair')} with an unknown node or relation left out.",
            )
        )

    def validate() -> float:
        aucs = []
        for relation, nodes, index, edge in checks:
            ends = model.vectors(network, nodes, relation)[index.reshape(2, -1)]
            aucs.append(roc_auc(np.einsum("ij,ij->i", *ends), edge))
        return float(np.average(aucs, weights=[len(check[3]) for check in checks]))

    return validate
