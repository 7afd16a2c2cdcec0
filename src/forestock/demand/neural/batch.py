"""What a network is given: a batch of windows, in a layout that is settled when fitting."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from forestock.demand.models.standard import Columns
from forestock.stored import stored_as

# The first channels of a past period. What went with its sales follows them.
SALES_CHANNEL = 0
KNOWN_CHANNEL = 1
OWN_CHANNELS = 2


@stored_as(context="context", past="past", future="future", fixed="fixed", label_sizes="labels")
@dataclass(frozen=True)
class Layout:
    """What a network reads. It is settled when fitting, and saved."""

    context: int  # past periods
    past: Columns
    future: Columns
    fixed: Columns  # the same for each period of a window
    label_sizes: dict[str, int]  # the features that are categories, and how many values each has


@dataclass(frozen=True)
class Batch:
    """Windows as numpy arrays, or as tensors. The first axis of each field is the windows."""

    past: Any  # by past periods by channels
    future: Any  # by periods ahead by features
    fixed: Any  # by features
    labels: Any  # by periods ahead by categories, as rows of one table
    guess: Any  # by periods ahead. It is season times lift, and the network learns a factor on it
    noise: Any  # by 1, relative to the level
    units: Any  # by 1: what the level comes to as a count
    is_counted: Any  # by 1: whether the output is a negative binomial, and not a Student-t
    is_open: Any  # by periods ahead. Within the history, whether the sales are known; after it, whether it can sell
    sales: Any  # by periods ahead, relative to the level; 0 where they are not known

    def converted(self, convert: Callable[[Any], Any]) -> Batch:
        """With `convert` applied to each field."""
        return Batch(**{name: convert(values) for name, values in vars(self).items()})


def encode_sales(ratio: Any, noise: Any) -> Any:
    """Sales over level, season and lift, as a network reads them: magnified in a calm series, and tame at both ends.

    A ratio of 1 becomes 0. It works on arrays and on tensors.
    """
    fourth_root = ((ratio + 0.1) / 1.1) ** 0.25
    return (4 * (fourth_root - 1) / noise**0.5).clip(-8, 8)
