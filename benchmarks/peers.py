"""The peers, set up as a competent user would. demand.py runs `peers.py NAME` in a folder of inputs."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

TASK = json.loads(Path("task.json").read_text())
KEYS, HORIZON, KNOWN = TASK["keys"], TASK["horizon"], TASK.get("known", [])
SEASON = {"1d": 7, "1w": 52, "1mo": 12}[TASK["every"]]
THREADS = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count() or 1))
DECILES = [level / 10 for level in range(1, 10)]
COLUMNS = ["mean", *(f"p{level}" for level in range(10, 100, 10))]
LEVELS = [20, 40, 60, 80]


def read() -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Series with their attributes; history on a full calendar, y null where unknown; the future."""
    sales = pl.read_parquet("sales.parquet")
    series = sales.group_by(KEYS).agg(start=pl.col("date").min()).sort(KEYS).with_row_index("unique_id")
    cutoff, every = sales["date"].max(), TASK["every"]
    end = pl.select(pl.lit(cutoff).dt.offset_by(f"{HORIZON}{every[1:]}")).item()
    grid = series.with_columns(date=pl.date_ranges("start", end, every)).explode("date")
    grid = grid.join(sales, on=[*KEYS, "date"], how="left")
    y = pl.col("quantity").cast(pl.Float32).clip(0)
    y = y.fill_null(0) if TASK["absent"] == "zero" else y
    if "in_stock" in sales.columns:
        y = pl.when("in_stock").then(y)
    if KNOWN:
        grid = grid.join(pl.read_parquet("drivers.parquet"), on=[*KEYS, "date"], how="left")
    drivers = [
        pl.col(name).rank("dense").fill_null(0).cast(pl.Float32)
        if grid.schema[name] == pl.String
        else pl.col(name).cast(pl.Float32).forward_fill().over("unique_id").fill_null(0)
        for name in KNOWN
    ]
    grid = grid.sort("unique_id", "date").select("unique_id", *drivers, ds=pl.col("date").cast(pl.Datetime("ns")), y=y)
    for name in ("product", "location"):
        if Path(f"{name}s.parquet").exists():
            series = series.join(pl.read_parquet(f"{name}s.parquet"), on=name, how="left")
    past = pl.col("ds").dt.date() <= cutoff
    return series.drop("start").sort("unique_id"), grid.filter(past), grid.filter(~past).drop("y")


def filled(history: pl.DataFrame) -> pl.DataFrame:
    y = pl.col("y").interpolate().forward_fill().backward_fill().over("unique_id").fill_null(0)
    return history.with_columns(y, weight=pl.col("y").is_not_null().cast(pl.Float32))


def frequency(future: pl.DataFrame) -> str:
    return pd.infer_freq(future["ds"].unique().sort().to_pandas())


def from_intervals(frame: pd.DataFrame, name: str) -> np.ndarray:
    low, high = [f"{name}-lo-{n}" for n in LEVELS[::-1]], [f"{name}-hi-{n}" for n in LEVELS]
    return frame.sort_values(["unique_id", "ds"])[[name, *low, name, *high]].to_numpy()


def statistical(model: object, history: pl.DataFrame, future: pl.DataFrame) -> np.ndarray:
    from statsforecast import StatsForecast
    from statsforecast.models import Naive

    frame = filled(history).group_by("unique_id").tail(1100).select("unique_id", "ds", "y").to_pandas()
    engine = StatsForecast([model], freq=frequency(future), fallback_model=Naive(), n_jobs=THREADS)
    values = from_intervals(engine.forecast(HORIZON, frame, level=LEVELS), "model")
    return np.nan_to_num(np.where(np.isfinite(values), values, values[:, :1]))


def naive(series: pl.DataFrame, history: pl.DataFrame, future: pl.DataFrame) -> np.ndarray:
    from statsforecast.models import SeasonalNaive

    return statistical(SeasonalNaive(1 if SEASON == 52 else SEASON, alias="model"), history, future)


def ets(series: pl.DataFrame, history: pl.DataFrame, future: pl.DataFrame) -> np.ndarray:
    from statsforecast.models import AutoETS

    return statistical(AutoETS(1 if SEASON == 52 else SEASON, alias="model"), history, future)


def mlforecast(series: pl.DataFrame, history: pl.DataFrame, future: pl.DataFrame) -> np.ndarray:
    """Recursive Tweedie LightGBM on lags, rolling means and drivers, with conformal intervals."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import ExpandingMean, RollingMean
    from mlforecast.utils import PredictionIntervals

    lags, spans, dates = {
        7: ([*range(1, 8), 14, 21, 28, 364], [7, 28, 91], ["dayofweek", "day", "dayofyear", "year"]),
        52: ([1, 2, 3, 4, 52], [4, 13, 52], ["dayofyear", "year"]),
        12: ([1, 2, 3, 6, 12, 24], [3, 6, 12], ["month", "year"]),
    }[SEASON]
    attributes = series.select("unique_id", pl.exclude("unique_id").rank("dense").name.prefix("static_"))
    frame = filled(history).join(attributes, on="unique_id")
    # Conformal windows refuse short series, so those get zero-weight rows in front.
    calendar = frame["ds"].unique().sort().tail(2 * HORIZON + 2).to_frame()
    padding = attributes.join(calendar, how="cross").join(frame, on=["unique_id", "ds"], how="anti")
    frame = pl.concat([frame, padding], how="diagonal").with_columns(pl.col("y", "weight", *KNOWN).fill_null(0))
    trees = LGBMRegressor(
        objective="tweedie",
        tweedie_variance_power=1.2,
        n_estimators=300,
        learning_rate=0.05,
        num_leaves=63,
        colsample_bytree=0.8,
        n_jobs=THREADS,
        verbosity=-1,
    )
    rolling = [RollingMean(span, min_samples=1) for span in spans]
    engine = MLForecast(
        {"model": trees},
        freq=frequency(future),
        lags=lags,
        date_features=dates,
        num_threads=THREADS,
        lag_transforms={1: [ExpandingMean(), *rolling], lags[3]: rolling[:2]},
    )
    engine.fit(
        frame.sort("unique_id", "ds").to_pandas(),
        static_features=attributes.columns[1:],
        dropna=False,
        weight_col="weight",
        prediction_intervals=PredictionIntervals(n_windows=2, h=HORIZON),
    )
    return from_intervals(engine.predict(HORIZON, level=LEVELS, X_df=future.to_pandas() if KNOWN else None), "model")


def chronos2(series: pl.DataFrame, history: pl.DataFrame, future: pl.DataFrame) -> np.ndarray:
    """As it comes, with the drivers and the last 1,100 periods. It needs chronos-forecasting."""
    from chronos import Chronos2Pipeline

    def columns(table: pl.DataFrame) -> dict[str, np.ndarray]:
        return {name: table[name].to_numpy(writable=True) for name in KNOWN}

    pasts = [one.tail(1100) for one in history.partition_by("unique_id")]
    inputs = [
        {
            "target": past["y"].to_numpy(writable=True),
            "past_covariates": columns(past),
            "future_covariates": columns(ahead),
        }
        for past, ahead in zip(pasts, future.partition_by("unique_id"), strict=True)
    ]
    model = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    answers, _ = model.predict_quantiles(inputs, HORIZON, [level / 100 for level in range(1, 100)], batch_size=64)
    percentiles = np.nan_to_num(np.vstack([one[0].numpy() for one in answers])).clip(0)
    return np.column_stack([percentiles.mean(1), percentiles[:, 9::10]])


def write(series: pl.DataFrame, future: pl.DataFrame, values: np.ndarray) -> None:
    rows = future.join(series, on="unique_id", maintain_order="left").select(*KEYS, date=pl.col("ds").dt.date())
    rows.hstack(pl.DataFrame(values.clip(0), schema=COLUMNS, orient="row")).write_parquet("forecast.parquet")


if __name__ == "__main__":
    series, history, future = read()
    peer = {f.__name__: f for f in (naive, ets, mlforecast, chronos2)}[sys.argv[1]]
    write(series, future, peer(series, history, future))
