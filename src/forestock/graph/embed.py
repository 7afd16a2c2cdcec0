"""From a graph to a table of vectors."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from forestock.graph.features import by_identity, describe
from forestock.graph.gatne import BLOCK, Gatne, Recipe
from forestock.graph.limits import EDGE_BYTES, NODE_BYTES, check_memory
from forestock.graph.network import Network
from forestock.graph.scoring import HeldOut
from forestock.graph.store import Graph
from forestock.graph.training import state, train
from forestock.messages import InputError, Note, Progress, some, unknown
from forestock.options import File
from forestock.options.graph import EmbedOptions
from forestock.resources import memory
from forestock.stored import folders
from forestock.tables import Table
from forestock.training import choose_device, read_weights, restore, save_weights

KIND = folders.Kind("saved embedder", format=1, made_by="`graph embed --save`")
DIMENSIONS = 200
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
    "gatne-i": Recipe(own_rows=False, features=True, epochs=3, batch=512, rate=0.015, start=0.3),
}


@dataclass(frozen=True)
class Embedder:
    model: Gatne
    network: Network
    scales: dict[str, list[float]]
    scores: pl.DataFrame | None  # on the held-out edges
    pairs_per_second: float | None = None

    def blocks(self, graph: Graph, kinds: list[str], progress: Progress) -> Iterator[pl.DataFrame]:
        """A vector for each node of these kinds, in each relation that its kind takes part in, a block at a time."""
        network, done, total = self.network, 0, graph.vector_count(kinds)
        for kind in kinds:
            ids, first = graph.ids(kind), network.span(kind).start
            for relation in graph.relations_of(kind):
                for start in range(0, len(ids), BLOCK):
                    progress("Writing", 0.9 + 0.1 * done / total)
                    own = ids.slice(start, BLOCK)
                    nodes = first + start + np.arange(len(own))
                    vectors = self.model.vectors(network, nodes, network.relations.index(relation))
                    done += len(own)
                    yield pl.DataFrame({"node": own, "kind": kind, "relation": relation, "vector": vectors})

    def save(self, folder: File) -> None:
        fields = {"recipe": asdict(self.model.recipe), "relations": self.network.relations, "scales": self.scales}
        with folders.writing(KIND, folder, fields) as draft:
            save_weights(state(self.model), draft)


def saved_dimensions(folder: File) -> int:
    with folders.reading(KIND, folder):
        return int(read_weights(Path(folder))["base"].shape[1])


def _check_memory(graph: Graph, learned_bytes: float) -> None:
    needed = NODE_BYTES * sum(graph.sizes.values()) + EDGE_BYTES * graph.edge_count() + learned_bytes
    check_memory(needed, "Use a smaller --sample, fewer --dimensions, or a graph of a shorter period.")


def load(graph: Graph, valid: Table | None, folder: File, device: str | None, notes: list[Note]) -> Embedder:
    _check_memory(graph, 0)
    network = Network.of(graph)
    with folders.reading(KIND, folder) as fields:
        if tuple(fields["relations"]) != network.relations:
            raise InputError(
                f"It was trained on the relations {some(fields['relations'], most=9)}.",
                "Build the graph from the same kinds of table.",
                folder,
            )
        weights, described = read_weights(Path(folder)), describe(graph, network, fields["scales"])
        size = weights["base"].shape[1]
        model = Gatne(Recipe(**fields["recipe"]), described, len(network.relations), size, choose_device(device))
        held = None if valid is None else HeldOut.of(valid, graph, network, notes)
        untrained = held.aucs(model) if held else []
        restore(state(model), weights)
    return Embedder(model, network, fields["scales"], held.table(model, untrained) if held else None)


def _choose(graph: Graph, options: EmbedOptions) -> tuple[str, float]:
    """The model, and the share of the nodes that it trains on."""
    table = sum(graph.sizes.values()) * options.get("dimensions", DIMENSIONS) * 4  # the bytes of a row for each node
    too_large, inductive = 4 * table > memory() / 2, "save" in options or "sample" in options
    name = options.get("model", "gatne-i" if too_large or inductive else "gatne")
    if name not in RECIPES:
        raise unknown("model", name, RECIPES)
    if RECIPES[name].own_rows:
        if inductive:
            raise InputError(
                f"{name} learns a row for each node, so it cannot serve nodes that it has not seen.",
                "Pass --model gatne-i.",
            )
        check_memory(4 * table, "Pass --model gatne-i.")
    share = options.get("sample", 0.1 if too_large and not RECIPES[name].own_rows else 1.0)
    _check_memory(graph, share * table)
    return name, share


def fit(
    graph: Graph,
    valid: Table | None,
    meta_paths: list[list[str]],
    options: EmbedOptions,
    notes: list[Note],
    progress: Progress,
) -> Embedder:
    (name, share), size, seed = _choose(graph, options), options.get("dimensions", DIMENSIONS), options.get("seed", 0)
    recipe, network, device = RECIPES[name], Network.of(graph), choose_device(options.get("device"))
    if recipe.own_rows and len(network.kinds) == 1:
        recipe = replace(recipe, features=False)  # a bare list of edges has no attributes
    scales: dict[str, list[float]] = {}
    described = describe(graph, network, scales) if recipe.features else None
    described = by_identity(len(network), described) if recipe.own_rows or not described else described
    sample = network.sampled(share, np.random.default_rng(seed))
    if not (routes := sample.part.routes(meta_paths)):
        raise InputError(f"A sample of {share:.0%} has no edges.", "Give --sample a larger share.")
    model = Gatne(recipe, described, len(network.relations), size, device)
    sampled = "" if share == 1 else f", trained on a sampled {len(sample.part) / len(network):.0%} of the nodes"
    notes.append(
        Note("model", f"{name}, {size} dimensions, on {model.device}{sampled}.", "--model, --dimensions, --device")
    )
    held = None if valid is None else HeldOut.of(valid, graph, network, notes)
    untrained = held.aucs(model) if held else []
    speed = train(model, sample, routes, options.get("epochs", recipe.epochs), seed, held, progress)
    return Embedder(model, network, scales, held.table(model, untrained) if held else None, speed)
