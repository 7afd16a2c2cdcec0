"""The four regressors. Each is kept as plain arrays or text, so that it is saved without pickle."""

from dataclasses import dataclass

import numpy as np
from lightgbm import Booster, Dataset, train

from forestock.arrays import Floats, chunks
from forestock.extras import require
from forestock.messages import Text
from forestock.stored import stored_as

KINDS = ("linear", "xgboost", "random-forest", "svr")
FEWEST = 20  # rows; with fewer, only a line is fitted
MOST_SUPPORT = 2000  # rows for SVR, whose cost grows with their square
KERNEL_ROWS = 2000  # that SVR predicts at a time
XGBOOST = {"max_depth": 6, "eta": 0.1, "subsample": 0.8, "min_child_weight": 10, "max_bin": 64, "nthread": 1}
XGBOOST_ROUNDS = 60
FOREST = {
    "boosting": "rf",
    "bagging_fraction": 0.632,
    "bagging_freq": 1,
    "feature_fraction_bynode": 0.4,
    "num_leaves": 127,
    "min_data_in_leaf": 5,
    "max_bin": 63,
    "num_threads": 1,
    "force_col_wise": True,
    "verbosity": -1,
}
FOREST_TREES = 40


@stored_as(slopes="slopes", intercept="intercept", support="support", gamma="gamma", forest="forest", boosted="boosted")
@dataclass(frozen=True)
class Fitter:
    """One fitted regressor. Each kind fills only its own fields."""

    slopes: Floats | None = None  # of the features or, with support vectors, of those
    intercept: float = 0.0
    support: Floats | None = None  # SVR's vectors, by features
    gamma: float = 0.0  # of its Gaussian kernel
    forest: Booster | None = None
    boosted: str | None = None  # XGBoost's JSON

    def __call__(self, x: Floats) -> Floats:
        """The prediction for each row. `x` is rows by features."""
        if self.forest:
            return np.asarray(self.forest.predict(x, num_threads=1))
        if self.boosted:
            require("xgboost", Text("The {name} model", name="xgboost"))
            import xgboost

            booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(self.boosted.encode()))
            return np.asarray(booster.inplace_predict(x))
        assert self.slopes is not None
        if self.support is None:
            return np.asarray(x @ self.slopes + self.intercept)
        sums = [
            _gaussian_kernel(x[rows], self.support, self.gamma) @ self.slopes for rows in chunks(len(x), KERNEL_ROWS)
        ]
        return np.asarray(np.concatenate(sums) + self.intercept)


def _gaussian_kernel(x: Floats, support: Floats, gamma: float) -> Floats:
    squared_distances = (x**2).sum(1)[:, None] + (support**2).sum(1) - 2 * x @ support.T
    return np.asarray(np.exp(-gamma * squared_distances))


def fit_one(kind: str, x: Floats, y: Floats, seed: int) -> Fitter:
    """A regressor of one of KINDS. `x` is rows by features."""
    if kind == "linear" or len(y) < FEWEST or not np.ptp(y):
        return _fit_line(x, y)
    if kind == "xgboost":
        import xgboost

        booster = xgboost.train(XGBOOST | {"seed": seed}, xgboost.DMatrix(x, y, nthread=1), XGBOOST_ROUNDS)
        return Fitter(boosted=booster.save_raw("json").decode())
    if kind == "random-forest":
        return Fitter(forest=train(FOREST | {"seed": seed}, Dataset(x, y), FOREST_TREES))
    return _fit_support_vectors(x, y)


def _fit_line(x: Floats, y: Floats) -> Fitter:
    centred = x.astype(float) - x.mean(0)
    gram = centred.T @ centred
    # Just enough ridge to settle columns that repeat each other, or outnumber the rows.
    ridge = (1e-6 + (x.shape[1] / len(y)) ** 2) * np.diag(gram) + 1e-12
    slopes = np.linalg.solve(gram + np.diag(ridge), centred.T @ (y - y.mean()))
    return Fitter(slopes, float(y.mean() - x.mean(0) @ slopes))


def _fit_support_vectors(x: Floats, y: Floats) -> Fitter:
    from sklearn.svm import SVR

    some = slice(None, None, len(y) // MOST_SUPPORT + 1)
    x = x[some].astype(float)
    y = y[some].astype(float)
    gamma = 1 / (x.var(0).sum() + 1e-12) / 2
    machine = SVR(gamma=gamma, C=3 * y.std() + 1e-9, epsilon=0.02 * y.std(), tol=1e-3 * y.std() + 1e-12).fit(x, y)
    return Fitter(machine.dual_coef_[0], float(machine.intercept_[0]), machine.support_vectors_, float(gamma))
