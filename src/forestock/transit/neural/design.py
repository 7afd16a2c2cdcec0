"""Which network to build, and how to train it."""

from dataclasses import dataclass

from forestock.stored import stored_as


@stored_as(kind="kind", layers="layers", attention="attention", components="components", em="em", prior="prior")
@dataclass(frozen=True)
class Design:
    kind: str = "gmdnet"  # or mdn, wdr, gcgtte
    layers: int = 2  # of the graph encoder; with none, a dense network reads the legs
    attention: bool = True
    components: int = 5
    em: bool = True  # otherwise gradient descent on the likelihood
    prior: float = 1.0  # a Dirichlet prior on the weights; above 1, it keeps components in use

    @property
    def hops(self) -> int:
        """How far around its own lanes a route sees. The last layer's node update is never read."""
        return max(self.layers - 1, 0) if self.kind in ("gmdnet", "gcgtte") else 0
