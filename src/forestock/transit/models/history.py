"""The simplest model: a shipment takes as long as those before it on its route."""

from dataclasses import dataclass

from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.past_times import PastTimes
from forestock.transit.times import Grid

MOST_SHIPMENTS = 300_000  # the latest ones


@stored_as(everyone="everyone", tiers="tiers")
@dataclass(frozen=True)
class History(PastTimes):
    @staticmethod
    def fit(cases: Cases, seed: int) -> History:
        cases = cases.latest(MOST_SHIPMENTS)
        return History.of(cases.log, cases.minutes)

    def predict(self, cases: Cases) -> Grid:
        return Grid(self.knots(cases.log))
