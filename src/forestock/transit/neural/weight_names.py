"""The names under which a network's weights are stored. They are the format, and never change.

Each module gives its own parts the same names in `stored_parts`. Format 1 had no names: it kept the weights in a
list, in the order in which they stand here. So this order never changes either, though the modules' own may.
"""

from forestock.transit.neural.design import Design


def weight_names(design: Design, label_columns: int) -> list[str]:
    """All that a network of this design has, if the log has so many known columns of labels."""
    if design.kind == "wdr":
        return _wide_deep_recurrent(label_columns)
    if design.kind == "gcgtte":
        return _generator(label_columns)
    encoder = _shipment_encoder(label_columns) if design.kind == "mdn" else _route_encoder(design, label_columns)
    return [*_within("encoder", encoder), *_layers("hidden", "hidden_norm", "heads")]


def _route_encoder(design: Design, label_columns: int) -> list[str]:
    names = _known(label_columns)
    names += _within("graph", _graph_encoder(design.layers)) if design.layers else _layers("dense.0", "dense.1")
    names += [*_layers("leg"), "hour.weight"]
    if design.attention:
        names += ["attention.in_proj_weight", "attention.in_proj_bias", *_layers("attention.out_proj")]
    return names


def _graph_encoder(layers: int) -> list[str]:
    names = [*_layers("nodes", "edges"), "tags.weight"]
    for number in range(layers):
        parts = _layers("edge", "from_node", "to_node", "edge_norm")
        if number < layers - 1:
            parts += _layers("own", "message", "node_norm")
        names += _within(f"layers.{number}", parts)
    return names


def _shipment_encoder(label_columns: int) -> list[str]:
    return [*_known(label_columns), *_layers("dense.0", "dense.1")]


def _wide_deep_recurrent(label_columns: int) -> list[str]:
    return [
        *_known(label_columns),
        *_layers("wide", "deep.0", "deep.1"),
        "weekday_cross.weight",
        "legs_cross.weight",
        *(f"label_crosses.{number}.weight" for number in range(label_columns)),
        *_layers("leg.0"),
        *_within("recurrent", ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"]),
        *_layers("head"),
    ]


def _generator(label_columns: int) -> list[str]:
    condition = [*_known(label_columns), *_layers("convolution.0", "leg.0", "joined.0")]
    return ["noise", *_within("condition", condition), *_layers("from_noise", "hidden.0", "head")]


def _known(label_columns: int) -> list[str]:
    return [f"known.labels.{number}.weight" for number in range(label_columns)]


def _layers(*layers: str) -> list[str]:
    return [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]


def _within(part: str, names: list[str]) -> list[str]:
    return [f"{part}.{name}" for name in names]
