"""The contract of a travel-time model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from forestock.transit.cases import Cases
from forestock.transit.times import Times


class Fitted(Protocol):
    """A frozen dataclass that declares its stored keys with `stored_as`."""

    def predict(self, cases: Cases) -> Times:
        """The minutes from each request to its arrival. A shipment's answer must not depend on the others."""


@dataclass(frozen=True)
class Model:
    fitted_type: type[Fitted]  # as which a saved one is read
    fit: Callable[[Cases, int], Fitted]  # from the cases and a seed
    neural: bool = False  # if so it needs torch, and runs on its own, not beside other threads
    follows_change: bool = True  # the paper's simple rivals are left as they were published
