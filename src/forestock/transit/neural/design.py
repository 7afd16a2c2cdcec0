"""Which network to build, and how to train it."""

from dataclasses import dataclass
from typing import Any

from forestock.stored import stored_as


def _add_width(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had the paper's."""
    return {"width": 16} | stored


@stored_as(
    _add_width,
    kind="kind",
    layers="layers",
    width="width",
    attention="attention",
    components="components",
    em="em",
    prior="prior",
)
@dataclass(frozen=True)
class Design:
    kind: str = "gmdnet"  # or mdn, wdr, gcgtte
    layers: int = 2  # of the graph encoder; with none, a dense network reads the legs
    width: int = 40  # of the codes of nodes and lanes. At 16, a lane's 25 features would have to pass through 8
    attention: bool = True
    components: int = 5
    em: bool = True  # otherwise gradient descent on the likelihood
    prior: float = 1.0  # a Dirichlet prior on the weights; above 1, it keeps components in use

    @property
    def hops(self) -> int:
        """How far around its own lanes a route sees. The last layer's node update is never read."""
        return max(self.layers - 1, 0) if self.kind in ("gmdnet", "gcgtte") else 0
