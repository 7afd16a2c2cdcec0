"""The three models that `graph embed` offers. They are one network, with different settings."""

from dataclasses import dataclass

from forestock.stored import stored_as

DEFAULT_MODEL = "gatne"
INDUCTIVE_MODEL = "gatne-i"  # the one that can serve nodes that it has not seen


@stored_as(
    has_own_rows="own_rows",
    reads_attributes="features",
    edge_size="edge_size",
    attention_size="attention_size",
    neighbours="neighbours",
    walk_length="walk_length",
    window="window",
    epochs="epochs",
    most_walks="batch",
    learning_rate="rate",
    initial_range="start",
    temperature="temperature",
    smoothing="smoothing",
)
@dataclass(frozen=True)
class Recipe:
    """The defaults are those of GATNE-T."""

    has_own_rows: bool = True  # a row is learned for each node
    reads_attributes: bool = False
    edge_size: int = 10  # of a node's edge embedding in one relation
    attention_size: int = 20
    neighbours: int = 10  # drawn for a node in each relation
    walk_length: int = 10
    window: int = 2  # nodes at most so many steps apart in a walk are a pair
    epochs: int = 8  # of 20 walks from every node
    most_walks: int = 1536  # in a batch
    learning_rate: float = 0.06  # of the tables' rows
    initial_range: float = 1.0  # rows start uniform within this of zero
    temperature: float | None = None  # if set, vectors are scored against each other, and not against contexts
    smoothing: float = 0.0  # how much of its neighbours' base a node's base takes in


RECIPES = {
    DEFAULT_MODEL: Recipe(
        reads_attributes=True,
        edge_size=8,
        walk_length=6,
        window=1,
        epochs=8,
        learning_rate=0.02,
        initial_range=0.02,
        temperature=0.045,
        smoothing=4.0,
    ),
    "gatne-t": Recipe(),
    INDUCTIVE_MODEL: Recipe(
        has_own_rows=False,
        reads_attributes=True,
        epochs=3,
        most_walks=512,
        learning_rate=0.015,
        initial_range=0.3,
    ),
}
