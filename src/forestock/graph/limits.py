"""What the graph's jobs need, so that one that cannot fit says so before it starts. The rates are measured."""

from forestock.messages import InputError
from forestock.resources import gigabytes, memory

BUILD_BYTES = 42  # for each cell of the tables
LOAD_BYTES = 50  # for each entity and relation, to fill the database
NODE_BYTES, EDGE_BYTES = 130, 45  # to embed, beside the rows that are learned


def check_memory(needed: float, remedy: str) -> None:
    if needed > memory():
        raise InputError(
            f"This graph needs about {gigabytes(needed)} of memory; there are {gigabytes(memory())}.", remedy
        )
