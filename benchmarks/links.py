"""GATNE's link-prediction tests, and its training speed beside a plain dense-Adam PyTorch GATNE at batch 1024."""

import time

import numpy as np
import polars as pl
import torch
from common import parser_for

import forestock
from forestock.graph import build
from forestock.graph.network import Network
from forestock.graph.scoring import roc_auc
from forestock.tables import Dialect, read_table


def plain_pairs_per_second(edges, steps=60, size=200, edge_size=10, batch=1024):
    """GATNE-T as it is usually written: whole tables as parameters, a vector for each pair, five noise nodes each."""
    network, random = Network.of(build.from_edges(read_table(edges, Dialect()), [])), np.random.default_rng(0)
    nodes, relations = len(network), len(network.relations)
    shapes = [
        (nodes, size),
        (nodes, relations, edge_size),
        (nodes, size),
        (relations, edge_size, 20),
        (relations, 20, 1),
    ]
    base, edge, context, query, key, mix = weights = [
        torch.randn(shape).requires_grad_() for shape in [*shapes, (relations, edge_size, size)]
    ]
    around, optimiser = torch.as_tensor(network.neighbours(np.arange(nodes), 10, 0)), torch.optim.Adam(weights)
    walks = torch.as_tensor(network.routes([])[0].walks(steps * batch, 2, random)[0]).view(steps, batch, 2)
    relation, started = torch.zeros(batch, dtype=torch.int64), time.perf_counter()
    for centre, other in walks.transpose(1, 2):
        gathered = edge[around[centre], torch.arange(relations)[:, None]].mean(2)
        attention = (torch.tanh(gathered @ query[relation]) @ key[relation]).softmax(1)
        vectors = torch.nn.functional.normalize(
            base[centre] + (attention.transpose(1, 2) @ gathered @ mix[relation])[:, 0]
        )
        noise = (context[torch.randint(nodes, (batch, 5))] @ vectors[..., None]).sum(2)
        loss = (
            torch.nn.functional.softplus(-(vectors * context[other]).sum(1)).sum()
            + torch.nn.functional.softplus(noise).sum()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return steps * batch / (time.perf_counter() - started)


def auc(pairs, table):
    index, matrix = table.select("node", "relation").with_row_index(), table["vector"].to_numpy()
    rows = [
        pairs.join(index, left_on=[end, "relation"], right_on=["node", "relation"], maintain_order="left")["index"]
        for end in ("source", "target")
    ]
    scored = pairs.with_columns(score=(matrix[rows[0]] * matrix[rows[1]]).sum(1))
    return np.mean(
        [roc_auc(own["score"].to_numpy(), own["label"].to_numpy() > 0) for _, own in scored.group_by("relation")]
    )


parser = parser_for(__doc__)
parser.add_argument("--models", default="gatne,gatne-t")
options = parser.parse_args()
for name in ("gatne_amazon", "gatne_twitter"):
    train, valid, test = (
        pl.read_parquet(options.data / name / f"{part}.parquet") for part in ("train", "valid", "test")
    )
    test = test.filter(relation="1") if name == "gatne_twitter" else test  # as in the paper
    unseen = test.join(
        train.select("relation", source="target", target="source"), ["relation", "source", "target"], "anti"
    )
    plain = plain_pairs_per_second(train)
    for model in options.models.split(","):
        started = time.perf_counter()
        result = forestock.graph_embed(train, valid=valid, model=model)
        scores = f"ROC-AUC {auc(test, result.table):.2f}, without reversed edges {auc(unseen, result.table):.2f}"
        speed = f"{result.pairs_per_second:,.0f} pairs/s, {result.pairs_per_second / plain:.1f}x the plain {plain:,.0f}"
        print(f"{name:15}{model:9}{scores}  {time.perf_counter() - started:.0f} s  {speed}", flush=True)
