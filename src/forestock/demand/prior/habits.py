"""How each series has behaved: its noise, its drift, and how faithfully its patterns repeat."""

import numpy as np

from forestock.arrays import Floats, Ints, blocks, divide, filled, mean
from forestock.demand.prior.almanac import ORDINARY
from forestock.demand.prior.track import Track
from forestock.demand.windows import Running

LEAST_NOISE = 0.003


class Habits:
    """Each array has a value or a row for each series. Where nothing is known, a ripple or a move is zero."""

    ripples: Floats  # over the studied periods: each one's change, less that of the periods around it
    noise: Floats  # their root mean square
    moves: Floats  # of the blocks, over a few blocks
    surprises: Floats  # and what of those did not also happen a year before
    measures: Floats  # series by measures

    def __init__(self, track: Track) -> None:
        self.track = track
        self.almanac = almanac = track.almanac
        reach = almanac.reach
        self.start = max(track.length - reach.studied, 0)
        self.periods = np.arange(self.start, track.length)

        changes = track.change(track.rows, track.sales[:, self.start :] / track.weights[:, self.start :])
        # A quiet hour's sales are mostly chance, so its ripple is damped.
        trust = np.sqrt(np.minimum(track.weights[:, self.start :], 1))
        nearby = divide(*Running(changes * trust, trust).rolling(reach.broadly, reach.broadly))
        self.seen = (changes == changes).astype(np.float32)
        self.ripples = filled((changes - nearby) * trust)
        squares = _dot(self.ripples[:, -track.long :], self.ripples[:, -track.long :])
        seen = self.seen[:, -track.long :].sum(1)
        self.noise = np.sqrt((squares + 0.1 / (seen + 1)) / (seen + 0.5)) + np.float32(LEAST_NOISE)

        self.ripples_a_year_ago = self._ripples_at(almanac.year_ago[self.periods])
        self._rhythms = self._find_rhythms()
        measures = [*self._of_size(), *self._of_ripples(), *self._of_rhythms(), *self._of_drift()]
        self.measures = np.column_stack(measures).astype(np.float32)

    def _ripples_at(self, periods: Ints) -> Floats:
        return np.asarray(self.ripples.take((periods - self.start).clip(0), 1) * (periods >= self.start))

    def _of_size(self) -> list[Floats]:
        track = self.track
        year = self.almanac.grain.year
        latest_first = track.sales[:, ::-1]
        silence = (latest_first > 0).argmax(1)
        recent = latest_first[:, : self.almanac.reach.recent]
        return [
            np.log(self.noise) / 2 + 1,
            np.log(track.floor / track.level) / 3,
            np.log(track.sale / track.level) / 3,
            track.share_of_zeros,
            *(divide((one == 0).sum(1), (one >= 0).sum(1), 0) for one in (recent, latest_first[:, : track.long])),
            np.log1p(silence) / 3,
            np.log1p(silence * (1 - track.share_of_zeros)) / 2,  # the sales that it has missed
            np.log1p((latest_first >= 0).argmax(1)) / 3,
            np.log1p(track.known) / 3 - 1,
            np.minimum(track.known / year, 3) - 1,
            np.log(track.index).std(1),
        ]

    def _of_ripples(self) -> list[Floats]:
        almanac = self.almanac
        ripples = self.ripples
        scores = ripples / self.noise[:, None]
        sizes = np.abs(scores)

        def latest(values: Floats, periods: int) -> Floats:
            return divide(values[:, -periods:].sum(1), self.seen[:, -periods:].sum(1), 1)

        recent = almanac.reach.recent
        spans = (recent // 2, 2 * recent, self.track.long, len(self.periods))
        week = max(almanac.grain.week, 3)
        lags = (1, 2, 24 if almanac.every == "hour" else 2 * week, week)
        working_days = almanac.working_days[self.periods] - almanac.working_days[(self.periods - 12).clip(0)]
        is_second_year = self.periods >= self.start + almanac.grain.year
        return [
            *(np.log(latest(sizes, periods) + 0.05) for periods in spans),
            np.arcsinh(latest(scores * scores * scores, len(self.periods))),
            *(correlation(ripples[:, lag:], ripples[:, :-lag]) for lag in lags),
            correlation(ripples, self.ripples_a_year_ago),
            *(correlation(ripples, self._ripples_at(almanac.same_date(self.periods, years))) for years in (1, 2)),
            correlation((ripples - self.ripples_a_year_ago) * is_second_year, working_days[None] * is_second_year),
        ]

    def _find_rhythms(self) -> list[tuple[Ints, Floats, Floats]]:
        """For each way of telling periods alike: every period's label, and each label's sum of ripples and count."""
        almanac = self.almanac
        periods = np.arange(len(almanac.kind))
        ways = [(almanac.kind, len(self.periods)), (almanac.place_in_month, len(self.periods))]
        ways += [(periods % length, span) for length, span in almanac.reach.rhythms]
        rhythms = []
        for labels, span in ways:
            has_label = (labels[self.periods[-span:], None] == np.arange(labels.max() + 1)).astype(np.float32)
            rhythms.append((labels, self.ripples[:, -span:] @ has_label, self.seen[:, -span:] @ has_label))
        return rhythms

    def _of_rhythms(self) -> list[Floats]:
        """How far each rhythm stands out from chance."""
        measures = []
        for _, sums, counts in self._rhythms:
            explained = divide(sums * sums, counts, 0).sum(1) / np.maximum((counts > 0).sum(1), 1)
            measures.append(np.log(explained / self.noise**2 + 0.1) / 2)
        return measures

    def in_rhythms(self, rows: Ints, targets: Ints) -> Floats:
        """Rows by targets by rhythms: the mean ripple of the periods that are like each target."""
        means = [(sums[rows] / (counts[rows] + 0.5))[:, labels[targets]] for labels, sums, counts in self._rhythms]
        means[0] = means[0] * (self.almanac.kind[targets] != ORDINARY)
        return np.stack(means, -1)

    def _of_drift(self) -> list[Floats]:
        """How far the level moves over ever longer lags: in all, and beyond what it did a year before."""
        track = self.track
        reach = self.almanac.reach
        count = min(track.length, max(reach.studied, 3 * track.long)) // reach.block + 1
        starts = track.length - reach.block * np.arange(count, 0, -1)
        levels = track.over(track.rows, starts, starts + reach.block - 1)
        year = self.almanac.grain.year // reach.block
        on_last_year = _differences(levels, year)
        noise = self.noise / reach.block**0.5

        def size(moves: Floats) -> Floats:
            return filled(np.log(mean(np.abs(moves)) / noise + 0.05), -1)

        moves = [_differences(levels, lag) for lag in reach.lags]
        surprises = [_differences(on_last_year, lag) for lag in reach.lags[:5]]
        self.moves = filled(moves[2])
        self.surprises = filled(surprises[2])
        repeats = [correlation(filled(one[:, year:]), filled(one[:, :-year])) for one in (moves[0], moves[2], moves[3])]
        persists = correlation(filled(on_last_year[:, year:]), filled(on_last_year[:, :-year]))
        growth = divide(mean(on_last_year), mean(np.abs(on_last_year)), 0)
        # Against the blocks' own spread, so that a step or a spike shows.
        largest = filled(np.log1p(divide(np.fmax.reduce(np.abs(moves[0]), 1), mean(np.abs(moves[0])))))
        spread = filled(np.log(mean(blocks(np.abs(moves[0]), count // 3 + 1))[:, -1] / noise + 0.05))
        return [*map(size, [*moves, on_last_year, *surprises]), *repeats, persists, growth, largest - 1, spread]

    def against(self, pool: Habits, group: Ints) -> Floats:
        """Series by measures: how each goes along with its group."""
        moves = pool.moves[group]
        slope = divide(_dot(self.moves, moves), _dot(moves, moves * (self.moves != 0)), 0)
        measures = [
            correlation(self.ripples, pool.ripples[group]),
            correlation(self.ripples, pool.ripples_a_year_ago[group]),
            correlation(self.moves, moves),
            correlation(self.surprises, pool.surprises[group]),
            slope.clip(-1, 3),
            np.log(pool.noise[group] / self.noise) / 2,
        ]
        return np.column_stack(measures)


def _differences(values: Floats, lag: int) -> Floats:
    """Each value less the one so many before, or NaN."""
    differences = np.full_like(values, np.nan)
    differences[:, lag:] = values[:, lag:] - values[:, :-lag]
    return differences


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.vecdot(first, second))


def correlation(first: Floats, second: Floats) -> Floats:
    """Of each pair of rows, whose means are taken to be zero."""
    return divide(_dot(first, second), np.sqrt(_dot(first, first) * _dot(second, second)) + 1e-12, 0)
