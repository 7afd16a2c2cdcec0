"""The ways in which two series are alike: shared keys and attributes, similar names, numbers and graph vectors."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.demand.panel import GRAPH, Panel
from forestock.tables import UNKNOWN, roles

MOST_KERNELS = 12  # beyond which columns of numbers are passed over
FEWEST_NAMES = 10  # a column with no more labels holds categories, whose words tell nothing


def likeness_kernels(history: Panel, series: Ints, known: int) -> list[Floats]:
    """A matrix for each way of being alike: these series by the first `known` of them, from 0 to 1."""
    attributes = history.series[series] if history.series.width else history.series
    kernels = []
    vectors = attributes.select(pl.selectors.numeric() & pl.selectors.starts_with(GRAPH))
    for key in history.keys:
        of_key = vectors.select(pl.selectors.starts_with(f"{GRAPH}{key} "))
        if of_key.width:
            kernels.append(_by_direction(filled(of_key.to_numpy()), known))
    for column in attributes.drop(vectors.columns):
        role = roles.role_of(column.name)
        if column.n_unique() <= 1:
            continue
        if column.dtype == pl.String and role != "predecessor":
            kernels.append(_by_label(column, known))
            by_words = _by_words(column, known) if column.n_unique() > FEWEST_NAMES and role != "location" else None
            if by_words is not None:
                kernels.append(by_words)
        elif column.dtype.is_numeric() and len(kernels) < MOST_KERNELS:
            kernels.append(_by_rank(column, known))
    return kernels


def _by_direction(vectors: Floats, known: int) -> Floats:
    unit = divide(vectors, np.linalg.norm(vectors, axis=1, keepdims=True), 0)
    both_have_one = np.outer(unit.any(1), unit[:known].any(1))
    return np.asarray(np.exp(4 * (unit @ unit[:known].T - 1)) * both_have_one)


def _by_label(labels: pl.Series, known: int) -> Floats:
    code = labels.rank("dense").to_numpy()
    is_given = (labels != UNKNOWN).to_numpy()
    is_same: Bools = code[:, None] == code[:known]
    is_shared: Bools = is_same & is_given[:, None]
    return is_shared.astype(float)


def _by_rank(numbers: pl.Series, known: int) -> Floats:
    rank = filled(numbers.rank().to_numpy().astype(float) / len(numbers), 0.5)
    return np.asarray(np.exp(-0.5 * ((rank[:, None] - rank[:known]) / 0.25) ** 2))


def _words_of(name: str) -> set[str]:
    """For scripts that have no spaces, each character and each pair of neighbours counts as a word."""
    words = set()
    for word in re.findall(r"[^\W\d_]+", name.lower()):
        words |= {word} if word.isascii() else {*word, *(first + second for first, second in pairwise(word))}
    return words


def _by_words(names: pl.Series, known: int) -> Floats | None:
    """The cosine of the names' words, in which rare ones weigh more. None if no names share a word."""
    from scipy.sparse import csr_array

    words = {name: _words_of(name) for name in names}
    # A word that only one name has, or none that has sold, tells nothing.
    uses = Counter(word for own in words.values() for word in own)
    telling = sorted({word for name in names[:known] for word in words[name] if uses[word] > 1})
    if not telling:
        return None
    number = {word: place for place, word in enumerate(telling)}
    cells = [(row, number[word]) for row, name in enumerate(names) for word in sorted(words[name]) if word in number]
    row, column = np.array(cells).T
    rarity = np.log(len(names) / np.bincount(column))[column] + 1e-3
    rarity /= np.sqrt(np.bincount(row, rarity**2))[row]
    matrix = csr_array((rarity, (row, column)), (len(names), len(telling)))
    return np.asarray((matrix @ matrix[:known].T).toarray())
