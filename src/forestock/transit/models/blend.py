"""The default: its members are weighed on the log's latest shipments, and its ranges set by how those fell."""

from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np

from forestock.arrays import Floats, Ints, in_parallel
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.keys import Keys
from forestock.transit.models.history import History, pooled
from forestock.transit.models.timetable import Timetable
from forestock.transit.models.trees import Trees
from forestock.transit.neural import Net
from forestock.transit.times import NORMAL, SCORES, Grid

if TYPE_CHECKING:
    from forestock.transit.registry import Fitted

FEWEST = 60  # finished shipments; with fewer, history is all that can be trusted
HELD, MOST_HELD = 0.25, 10_000
TRAFFIC = (2, 30)  # routes with more shipments than these get weights of their own


@stored_as(
    names="names",
    weights="weights",
    width="width",
    busy="busy",
    history="history",
    timetable="timetable",
    trees="trees",
    gmdnet="gmdnet",
    mdn="mdn",
)
@dataclass(frozen=True)
class Blend:
    names: list[str]  # of the members that got weight
    weights: Floats  # classes of traffic by members
    width: float  # above 1, the members were too sure of themselves
    busy: list[Keys]  # the routes above each level of TRAFFIC
    history: History | None = None
    timetable: Timetable | None = None
    trees: Trees | None = None
    gmdnet: Net | None = None
    mdn: Net | None = None

    @staticmethod
    def fit(cases: Cases, seed: int, members: tuple[str, ...]) -> "Blend":
        from forestock.transit.registry import MODELS

        early, late = cases.split(min(HELD, MOST_HELD / len(cases)))
        if (~early.log.under_way).sum() < FEWEST * (1 - HELD) or not len(late):
            return Blend(["history"], np.ones((1, 1)), 1.0, [], History.fit(cases, seed))
        names = [name for name in members if cases.timed or name != "timetable"]
        quick = [name for name in names if not MODELS[name].neural]

        def tried(names: list[str]) -> list[Grid]:
            return [MODELS[name].fit(early, seed).predict(late).grid().in_steps(cases.log.step) for name in names]

        def fitted(names: list[str]) -> list["Fitted"]:
            return [MODELS[name].fit(cases, seed) for name in names]

        jobs: list[Any] = [tried, fitted]
        answers, models = in_parallel(lambda job: job(quick), jobs)
        answers += tried(names[len(quick) :])
        traffic = _traffic(late, _busy(early))
        weights = _weights(answers, late, traffic)
        width = _width(_mixed(answers, weights[traffic]).in_steps(cases.log.step), late)
        used = [name for name, weight in zip(names, weights.T, strict=True) if weight.any()]
        kept: dict[str, Any] = {name: model for name, model in zip(quick, models, strict=True) if name in used}
        kept |= {name: fitted([name])[0] for name in used if name not in quick}
        return Blend(used, weights[:, weights.any(0)], width, _busy(cases), **kept)

    def predict(self, cases: Cases) -> Grid:
        answers = [getattr(self, name).predict(cases).grid() for name in self.names]
        mixed = _mixed(answers, self.weights[_traffic(cases, self.busy)]).in_steps(cases.network.log.step)
        # Chance moves from the middle to the tails, so the peaks stay where they are.
        levels = [min(NORMAL.cdf(self.width * score), 0.9995) for score in SCORES]
        return mixed if self.width == 1 else Grid(mixed.quantiles(levels))

    def shares(self) -> dict[str, float]:
        return dict(zip(self.names, self.weights.mean(0).tolist(), strict=True))


def _busy(cases: Cases) -> list[Keys]:
    routes = cases.log.routes.alias("route").value_counts()
    return [Keys.of(routes.filter(routes["count"] > least)["route"]) for least in TRAFFIC]


def _traffic(cases: Cases, busy: list[Keys]) -> Ints:
    above = [routes.find(cases.log.routes) >= 0 for routes in busy]
    return np.asarray(np.reshape(above, (-1, len(cases))).sum(0), int)


def _mixed(answers: list[Grid], weights: Floats) -> Grid:
    """A draw from one member or another, not an average of times, which would fall between two peaks."""
    knots = np.array(answers[0].knots, np.float32)
    for i, answer in enumerate(answers[1:], 1):
        share = weights[:, i] / np.maximum(weights[:, : i + 1].sum(1), 1e-9)
        alone, both = share == 1, (share > 0) & (share < 1)
        knots[alone], knots[both] = answer.knots[alone], pooled(answer.knots[both], knots[both], share[both])
    return Grid(knots)


def _weights(answers: list[Grid], late: Cases, traffic: Ints) -> Floats:
    """The tenths with the lowest CRPS. Times are cut at the end of the log, so those under way are scored fairly."""
    log = late.log
    seen = np.where(log.under_way, log.minutes, np.inf)
    if log.now is not None and log.under_way.any():
        seen = np.minimum(seen, np.maximum(log.now - log.ready, log.minutes))
    draws = [np.minimum(answer.knots[:, 2::5], seen[:, None]) for answer in answers]
    own = [_spread(one) for one in draws]
    # The CRPS of a pool is quadratic in its weights: the members' own, less a term for each pair's disagreement.
    pairs = list(combinations(range(len(answers)), 2))
    terms = [np.abs(one - log.minutes[:, None]).mean(1) - spread / 2 for one, spread in zip(draws, own, strict=True)]
    terms += [own[i] + own[j] - 2 * _spread(np.sort(np.hstack([draws[i], draws[j]]), 1)) for i, j in pairs]
    choices = np.array([tenths for tenths in product(range(11), repeat=len(answers)) if sum(tenths) == 10])[::-1] / 10
    parts, factors = np.array(terms), np.column_stack([choices, *(choices[:, i] * choices[:, j] for i, j in pairs)])

    def best(rows: Any, plain: int) -> int:
        """The plain choice stands unless another beats it by more than chance."""
        found = int((factors @ parts[:, rows].mean(1)).argmin())
        gain = (factors[plain] - factors[found]) @ parts[:, rows]
        return found if gain.mean() * np.sqrt(len(gain)) > gain.std() else plain

    overall = best(slice(None), 0)
    classes = [traffic == level for level in range(len(TRAFFIC) + 1)]
    return np.asarray(choices[[best(rows, overall) if rows.sum() >= 50 else overall for rows in classes]])


def _spread(draws: Floats) -> Floats:
    """The mean distance between two of the sorted draws."""
    size = draws.shape[1]
    return np.asarray(draws @ (2 * (2 * np.arange(size) - size + 1) / size**2))


def _width(times: Grid, late: Cases) -> float:
    """By how much to widen, in normal scores, for 80% to fall inside the 80% range. Within chance, it is 1."""
    log, slack = late.log, max(times.step / 2, 1e-3)
    below, above = times.cdf(log.minutes[:, None] + [-slack, slack]).T
    below, above = np.where(log.under_way, above, below), np.where(log.under_way, 1, above)
    place = below + (above - below) * (np.arange(len(late)) * 0.618034 % 1)
    reach = min(0.5 + float(np.quantile(np.abs(place - 0.5), 0.8)), 0.998)
    found = np.log(NORMAL.inv_cdf(reach) / NORMAL.inv_cdf(0.9) + 1e-9)
    doubt = 0.8 / len(late)  # the variance of that estimate
    if found**2 < doubt or (found < 0 and late.timed):  # a few calm weeks promise nothing of those to come
        return 1.0
    return float(np.exp(found * (1 - doubt / found**2)).clip(0.8, 1.8))
