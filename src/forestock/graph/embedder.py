"""A GATNE that is ready for one graph, whether freshly trained or loaded; and the folder that it is saved in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from forestock.graph.features import Descriptions, Scales, add_own_rows, describe
from forestock.graph.gatne import BASE_WEIGHTS, BLOCK, Gatne
from forestock.graph.graph import Graph
from forestock.graph.limits import EDGE_BYTES, NODE_BYTES, check_memory
from forestock.graph.network import Network
from forestock.graph.recipes import DEFAULT_MODEL, INDUCTIVE_MODEL, RECIPES, Recipe
from forestock.graph.sampling import sample_network
from forestock.graph.scoring import HeldOut
from forestock.graph.settings import EmbedSettings
from forestock.graph.training import train_gatne
from forestock.graph.walks import plan_routes
from forestock.messages import InputError, Note, Progress, Text, some
from forestock.options import File
from forestock.resources import memory
from forestock.stored import folders, stored_as
from forestock.stored.records import Codec
from forestock.tables import Table
from forestock.training import choose_device, read_weights, restore, save_weights

KIND = folders.Kind("saved embedder", format=1, made_by="`graph embed --save`")
FLOAT_BYTES = 4
OWN_ROW_TABLES = 4  # training with a row for each node needs the memory of about so many tables of vectors
LARGE_GRAPH_SAMPLE = 0.1  # the share of the nodes that a graph too large for that trains on


@stored_as(recipe="recipe", relations="relations", scales="scales")
@dataclass(frozen=True)
class _Manifest:
    """What a saved embedder holds beside its weights."""

    recipe: Recipe
    relations: tuple[str, ...]
    scales: Scales


@dataclass(frozen=True)
class Embedder:
    model: Gatne
    network: Network
    scales: Scales
    scores: pl.DataFrame | None  # on the held-out edges
    pairs_per_second: float | None = None  # if it was trained just now

    def vector_blocks(self, graph: Graph, kinds: list[str], progress: Progress) -> Iterator[pl.DataFrame]:
        """A vector for each node of these kinds, in each relation that its kind takes part in, a block at a time."""
        vector_count = graph.vector_count(kinds)
        done = 0
        for kind in kinds:
            ids = graph.ids(kind)
            first_node = self.network.span(kind).start
            for relation in graph.relations_of(kind):
                for start in range(0, len(ids), BLOCK):
                    progress("Writing", 0.9 + 0.1 * done / vector_count)
                    block = ids.slice(start, BLOCK)
                    nodes = first_node + start + np.arange(len(block))
                    vectors = self.model.vectors(self.network, nodes, self.network.relations.index(relation))
                    done += len(block)
                    yield pl.DataFrame({"node": block, "kind": kind, "relation": relation, "vector": vectors})

    def save(self, folder: File) -> None:
        manifest = _Manifest(self.model.recipe, self.network.relations, self.scales)
        fields = Codec().encode(manifest, lambda leaf, place: leaf, "embedder")
        with folders.writing(KIND, folder, fields) as draft:
            save_weights(self.model.stored_weights(), draft)


def saved_dimensions(folder: File) -> int:
    """The length of the vectors that a saved embedder gives."""
    with folders.reading(KIND, folder):
        return int(read_weights(Path(folder))[BASE_WEIGHTS].shape[1])


def load_embedder(folder: File, graph: Graph, valid: Table | None, device: str | None, notes: list[Note]) -> Embedder:
    """For a graph with the same relations as the one that it was trained on. Its nodes may differ."""
    _check_memory(graph, learned_bytes=0)
    network = Network.of(graph)
    with folders.reading(KIND, folder) as fields:
        manifest: _Manifest = Codec().decode(_Manifest, fields, lambda leaf: leaf)
        if manifest.relations != network.relations:
            raise InputError(
                Text("It was trained on the relations {relations}.", relations=some(manifest.relations, most=9)),
                Text("Build the graph from the same kinds of table."),
                folder,
            )
        weights = read_weights(Path(folder))
        descriptions = describe(graph, network, manifest.scales)
        dimensions = weights[BASE_WEIGHTS].shape[1]
        model = Gatne(manifest.recipe, descriptions, len(network.relations), dimensions, choose_device(device))
        held_out = None if valid is None else HeldOut.read(valid, graph, network, notes)
        untrained_aucs = held_out.aucs(model) if held_out else []
        restore(model.stored_weights(), weights)
    scores = held_out.score_table(model, untrained_aucs) if held_out else None
    return Embedder(model, network, manifest.scales, scores)


def fit_embedder(
    graph: Graph, valid: Table | None, settings: EmbedSettings, notes: list[Note], progress: Progress
) -> Embedder:
    meta_paths = [[graph.find_kind(kind) for kind in path] for path in settings.meta_paths]
    name, share = _choose_model(graph, settings)
    recipe = RECIPES[name]
    network = Network.of(graph)
    device = choose_device(settings.device)
    if recipe.has_own_rows and network.is_one_kind:
        recipe = replace(recipe, reads_attributes=False)  # a bare list of edges has none
    scales: Scales = {}
    descriptions = _describe_nodes(graph, network, recipe, scales)

    sample = sample_network(network, share, np.random.default_rng(settings.seed))
    routes = plan_routes(sample.part, meta_paths or graph.walkable_meta_paths())
    if not routes:
        cause = Text("A sample of {share:.0%} has no edges.", share=share)
        raise InputError(cause, Text("Give --sample a larger share."))
    model = Gatne(recipe, descriptions, len(network.relations), settings.dimensions, device)
    notes.append(_note_model(name, model, None if share == 1 else len(sample.part) / len(network)))

    held_out = None if valid is None else HeldOut.read(valid, graph, network, notes)
    untrained_aucs = held_out.aucs(model) if held_out else []
    epochs = settings.epochs or recipe.epochs
    pairs_per_second = train_gatne(model, sample, routes, epochs, settings.seed, held_out, progress)
    scores = held_out.score_table(model, untrained_aucs) if held_out else None
    return Embedder(model, network, scales, scores, pairs_per_second)


def _choose_model(graph: Graph, settings: EmbedSettings) -> tuple[str, float]:
    """The model's name, and the share of the nodes that it trains on. Refuses what would not fit in memory."""
    table_bytes = graph.node_count() * settings.dimensions * FLOAT_BYTES  # of a vector for each node
    is_too_large = OWN_ROW_TABLES * table_bytes > memory() / 2
    serves_unseen_nodes = settings.save is not None or settings.sample is not None
    name = settings.model or (INDUCTIVE_MODEL if is_too_large or serves_unseen_nodes else DEFAULT_MODEL)
    if RECIPES[name].has_own_rows:
        remedy = Text("Pass --model gatne-i.")
        if serves_unseen_nodes:
            cause = Text(
                "{model} learns a row for each node, so it cannot serve nodes that it has not seen.", model=name
            )
            raise InputError(cause, remedy)
        check_memory(OWN_ROW_TABLES * table_bytes, remedy)
        share = 1.0
    else:
        share = settings.sample or (LARGE_GRAPH_SAMPLE if is_too_large else 1.0)
    _check_memory(graph, learned_bytes=share * table_bytes)
    return name, share


def _check_memory(graph: Graph, learned_bytes: float) -> None:
    needed = NODE_BYTES * graph.node_count() + EDGE_BYTES * graph.edge_count() + learned_bytes
    check_memory(needed, Text("Use a smaller --sample, fewer --dimensions, or a graph of a shorter period."))


def _describe_nodes(graph: Graph, network: Network, recipe: Recipe, scales: Scales) -> Descriptions:
    if not recipe.reads_attributes:
        return add_own_rows(len(network))
    shared = describe(graph, network, scales)
    return add_own_rows(len(network), shared) if recipe.has_own_rows else shared


def _note_model(name: str, model: Gatne, sampled_share: float | None) -> Note:
    if sampled_share is None:
        message = Text(
            "{model}, {dimensions} dimensions, on {device}.",
            model=name,
            dimensions=model.dimensions,
            device=model.device,
        )
    else:
        message = Text(
            "{model}, {dimensions} dimensions, on {device}, trained on a sampled {share:.0%} of the nodes.",
            model=name,
            dimensions=model.dimensions,
            device=model.device,
            share=sampled_share,
        )
    return Note("model", message, "--model, --dimensions, --device")
