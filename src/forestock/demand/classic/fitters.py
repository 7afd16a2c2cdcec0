"""The four regressors. Each is kept as plain arrays or text, so that it is saved without pickle."""

from dataclasses import dataclass

import numpy as np
from lightgbm import Booster, Dataset, train

from forestock.arrays import Floats, chunks
from forestock.extras import require
from forestock.stored import stored_as

KINDS = ("linear", "xgboost", "random-forest", "svr")
FEWEST = 20  # rows; with fewer, only a line is fitted
MOST_SUPPORT = 2000  # rows for SVR, whose cost grows with their square


@stored_as(slopes="slopes", intercept="intercept", support="support", gamma="gamma", forest="forest", boosted="boosted")
@dataclass(frozen=True)
class Fitter:
    slopes: Floats | None = None  # of the features or, with support vectors, of those
    intercept: float = 0.0
    support: Floats | None = None
    gamma: float = 0.0
    forest: Booster | None = None
    boosted: str | None = None  # XGBoost's JSON

    def __call__(self, x: Floats) -> Floats:
        if self.forest:
            return np.asarray(self.forest.predict(x, num_threads=1))
        if self.boosted:
            require("xgboost", "The xgboost model")
            import xgboost

            return np.asarray(
                xgboost.Booster({"nthread": 1}, model_file=bytearray(self.boosted.encode())).inplace_predict(x)
            )
        assert self.slopes is not None
        if self.support is not None:
            squares = (self.support**2).sum(1)
            kernels = (
                np.exp(-self.gamma * ((x[part] ** 2).sum(1)[:, None] + squares - 2 * x[part] @ self.support.T))
                for part in chunks(len(x), 2000)
            )
            return np.asarray(np.concatenate([kernel @ self.slopes for kernel in kernels]) + self.intercept)
        return np.asarray(x @ self.slopes + self.intercept)


def fit_one(kind: str, x: Floats, y: Floats, seed: int) -> Fitter:
    if kind == "linear" or len(y) < FEWEST or not np.ptp(y):
        centred = x.astype(float) - x.mean(0)
        gram = centred.T @ centred
        # Just enough ridge to settle columns that repeat each other, or outnumber the rows.
        ridge = (1e-6 + (x.shape[1] / len(y)) ** 2) * np.diag(gram) + 1e-12
        slopes = np.linalg.solve(gram + np.diag(ridge), centred.T @ (y - y.mean()))
        return Fitter(slopes, float(y.mean() - x.mean(0) @ slopes))
    if kind == "xgboost":
        import xgboost

        settings = {
            "max_depth": 6,
            "eta": 0.1,
            "subsample": 0.8,
            "min_child_weight": 10,
            "max_bin": 64,
            "nthread": 1,
            "seed": seed,
        }
        return Fitter(boosted=xgboost.train(settings, xgboost.DMatrix(x, y, nthread=1), 60).save_raw("json").decode())
    if kind == "random-forest":
        forest = {
            "boosting": "rf",
            "bagging_fraction": 0.632,
            "bagging_freq": 1,
            "feature_fraction_bynode": 0.4,
            "num_leaves": 127,
        }
        forest |= {
            "min_data_in_leaf": 5,
            "max_bin": 63,
            "num_threads": 1,
            "force_col_wise": True,
            "seed": seed,
            "verbosity": -1,
        }
        return Fitter(forest=train(forest, Dataset(x, y), 40))
    from sklearn.svm import SVR

    x, y = (values[:: len(y) // MOST_SUPPORT + 1].astype(float) for values in (x, y))
    gamma = 1 / (x.var(0).sum() + 1e-12) / 2
    machine = SVR(gamma=gamma, C=3 * y.std() + 1e-9, epsilon=0.02 * y.std(), tol=1e-3 * y.std() + 1e-12).fit(x, y)
    return Fitter(machine.dual_coef_[0], float(machine.intercept_[0]), machine.support_vectors_, float(gamma))
