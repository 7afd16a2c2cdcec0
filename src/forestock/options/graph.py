"""The options of the graph jobs."""

from typing import Annotated, Any, TypedDict

from forestock.options import File, Files, Machine, Names, Sources


class BuildOptions(Files, total=False):
    """This graph"""

    products: Annotated[Any, "FILE", "a row for each product, with its categories and attributes"]
    stations: Annotated[Any, "FILE", "a row for each station or store"]
    users: Annotated[Any, "FILE", "a row for each e-user, and perhaps the person it represents"]
    cards: Annotated[Any, "FILE", "a row for each card: its card user, e-user and station of issue"]
    schema: Annotated[File, "FILE", "other entities and relations, in TOML"]
    table: Annotated[Sources, "NAME=FILE", "a table that the schema names; may repeat"]
    until: Annotated[Any, "DATE", "use nothing after this day"]
    out: Annotated[File, "DIR", "where the graph goes (command line: graph)"]


class QueryOptions(Machine, total=False):
    """This query"""

    cypher: Annotated[str, "QUERY", "in Cypher"]
    param: Annotated[Sources, "NAME=VALUE", "the text that $NAME stands for in the query; may repeat"]
    ask: Annotated[str, "QUESTION", "buyers or bought-with (a product), sold-at (a station), purchases (an e-user)"]
    about: Annotated[str, "KIND:ID", "the entity to ask about or draw; alone, lists its neighbours"]
    out: Annotated[File, "FILE", "the answer, as .csv, .parquet or .xlsx"]
    report: Annotated[File, "FILE", "an HTML page that draws the entity's neighbourhood"]
    language: Annotated[str, "XX", "of that page: en (default) or zh"]


class EmbedOptions(Files, total=False):
    """These vectors"""

    model: Annotated[str, "NAME", "gatne (default), or the paper's gatne-t or gatne-i"]
    valid: Annotated[Any, "EDGES", "held-out relation, source, target and label, to score and to choose a state by"]
    nodes: Annotated[Names, "KINDS", "the kinds of node to write vectors for (default: products and stations)"]
    meta_paths: Annotated[Names, "A-B,A-C", "cycles of kinds for walks to follow (default: the schema's)"]
    dimensions: Annotated[int, "N", "of each vector (default: 200)"]
    epochs: Annotated[float, "N", "how long to train (default: by the model)"]
    sample: Annotated[float, "SHARE", "train gatne-i on this share of the nodes, such as 0.1"]
    device: Annotated[str, "NAME", "cpu or cuda (default: a GPU if there is one)"]
    seed: Annotated[int, "N", "of the random walks (default: 0)"]
    save: Annotated[File, "DIR", "keep gatne-i, to give later nodes their vectors at once"]
    load: Annotated[File, "DIR", "use a saved gatne-i, without training"]
    out: Annotated[File, "FILE", "the vectors, as .parquet (command line: vectors.parquet)"]


class SimilarOptions(Machine, total=False):
    """This search"""

    about: Annotated[str, "KIND:ID", "the node whose nearest neighbours are wanted; the id alone will often do"]
    top: Annotated[int, "N", "how many (default: 10)"]
    out: Annotated[File, "FILE", "the list, as .csv, .parquet or .xlsx"]


class ExportOptions(TypedDict, total=False):
    """This export"""

    format: Annotated[str, "NAME", "arango (default) or csv"]
    out: Annotated[File, "DIR", "where the files go (default: export)"]
