"""GATNE's link-prediction tests, and its training speed beside a plain dense-Adam PyTorch GATNE at batch 1024."""

import time

import numpy as np
import polars as pl
import torch
from common import parser_for
from torch.nn import functional

import forestock
from forestock.graph.edge_list import graph_from_edges
from forestock.graph.network import Network
from forestock.graph.scoring import roc_auc
from forestock.graph.walks import plan_routes
from forestock.tables import Dialect, read_table

# The plain GATNE has the paper's sizes.
DIMENSIONS = 200
EDGE_SIZE = 10
ATTENTION_SIZE = 20
NEIGHBOURS = 10
NOISE = 5
BATCH = 1024
STEPS = 60


def plain_pairs_per_second(edges):
    """GATNE-T as it is usually written: whole tables as parameters, a vector for each pair, five noise nodes each."""
    network = Network.of(graph_from_edges(read_table(edges, Dialect()), []))
    nodes = len(network)
    relations = len(network.relations)
    base = torch.randn(nodes, DIMENSIONS, requires_grad=True)
    edge = torch.randn(nodes, relations, EDGE_SIZE, requires_grad=True)
    context = torch.randn(nodes, DIMENSIONS, requires_grad=True)
    query = torch.randn(relations, EDGE_SIZE, ATTENTION_SIZE, requires_grad=True)
    key = torch.randn(relations, ATTENTION_SIZE, 1, requires_grad=True)
    mix = torch.randn(relations, EDGE_SIZE, DIMENSIONS, requires_grad=True)
    optimiser = torch.optim.Adam([base, edge, context, query, key, mix])

    neighbours = torch.as_tensor(network.draw_neighbours(np.arange(nodes), NEIGHBOURS, seed=0))
    walks = plan_routes(network, [])[0].draw_walks(STEPS * BATCH, 2, np.random.default_rng(0))
    batches = torch.as_tensor(walks.nodes).view(STEPS, BATCH, 2).transpose(1, 2)
    relation = torch.zeros(BATCH, dtype=torch.int64)

    started = time.perf_counter()
    for centre, other in batches:
        neighbourhoods = edge[neighbours[centre], torch.arange(relations)[:, None]].mean(2)
        attention = (torch.tanh(neighbourhoods @ query[relation]) @ key[relation]).softmax(1)
        from_neighbours = (attention.transpose(1, 2) @ neighbourhoods @ mix[relation])[:, 0]
        vectors = functional.normalize(base[centre] + from_neighbours)
        noise_logits = (context[torch.randint(nodes, (BATCH, NOISE))] @ vectors[..., None]).sum(2)
        logits = (vectors * context[other]).sum(1)
        loss = functional.softplus(-logits).sum() + functional.softplus(noise_logits).sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return STEPS * BATCH / (time.perf_counter() - started)


def mean_auc(pairs, vectors):
    """The ROC-AUC of the labelled pairs' cosines, averaged over the relations."""
    index = vectors.select("node", "relation").with_row_index()
    matrix = vectors["vector"].to_numpy()

    def vectors_at(end):
        found = pairs.join(index, left_on=[end, "relation"], right_on=["node", "relation"], maintain_order="left")
        return matrix[found["index"]]

    scored = pairs.with_columns(score=(vectors_at("source") * vectors_at("target")).sum(1))
    aucs = [roc_auc(own["score"].to_numpy(), own["label"].to_numpy() > 0) for _, own in scored.group_by("relation")]
    return np.mean(aucs)


parser = parser_for(__doc__)
parser.add_argument("--models", default="gatne,gatne-t")
options = parser.parse_args()
for name in ("gatne_amazon", "gatne_twitter"):
    folder = options.data / name
    train, valid, test = (pl.read_parquet(folder / f"{part}.parquet") for part in ("train", "valid", "test"))
    if name == "gatne_twitter":
        test = test.filter(relation="1")  # as in the paper
    reversed_edges = train.select("relation", source="target", target="source")
    unseen = test.join(reversed_edges, ["relation", "source", "target"], "anti")
    plain_speed = plain_pairs_per_second(train)
    for model in options.models.split(","):
        started = time.perf_counter()
        result = forestock.graph_embed(train, valid=valid, model=model)
        speed = result.pairs_per_second
        print(
            f"{name:15}{model:9}ROC-AUC {mean_auc(test, result.table):.2f},",
            f"without reversed edges {mean_auc(unseen, result.table):.2f} ",
            f"{time.perf_counter() - started:.0f} s ",
            f"{speed:,.0f} pairs/s, {speed / plain_speed:.1f}x the plain {plain_speed:,.0f}",
            flush=True,
        )
