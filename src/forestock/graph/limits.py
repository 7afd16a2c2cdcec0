"""What the graph's jobs need, so that one that cannot fit says so before it starts. The rates are measured."""

from forestock.messages import InputError, Text
from forestock.resources import gigabytes, memory

BUILD_BYTES = 42  # for each cell of the tables
LOAD_BYTES = 50  # for each entity and relation, to fill the database
NODE_BYTES = 130  # to embed, beside the rows that are learned
EDGE_BYTES = 45  # likewise


def check_memory(needed_bytes: float, remedy: Text) -> None:
    if needed_bytes > memory():
        cause = Text(
            "This graph needs about {needed} of memory; there are {available}.",
            needed=gigabytes(needed_bytes),
            available=gigabytes(memory()),
        )
        raise InputError(cause, remedy)
