"""How far a product's sales move together across stores, measured on the sales themselves."""

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, group_sums, mean

LIMIT = 2.5  # standard deviations, so that no spike decides
FEW_PAIRS = 50  # fewer comparisons than this say little, and the result is drawn towards 0
MOST = 0.9


def correlation_across_stores(sales: Floats, product: Ints, week: int) -> float:
    """Of the changes from one week to the next, between two series of one product. `sales` is series by periods."""
    if sales.shape[1] <= week:
        return 0.0
    roots = np.sqrt(sales.clip(0))  # whose noise hardly depends on the level
    change = roots[:, week:] - roots[:, :-week]
    scores = divide(change, np.sqrt(mean(change**2, keepdims=True))).clip(-LIMIT, LIMIT)
    others = (group_sums(~np.isnan(scores), product) - 1).clip(0)
    squares = group_sums(filled(scores) ** 2, product)
    together = (group_sums(filled(scores), product) ** 2 - squares).sum(dtype=float)
    return float(np.clip(together / ((squares * others).sum(dtype=float) + FEW_PAIRS), 0, MOST).round(2))
