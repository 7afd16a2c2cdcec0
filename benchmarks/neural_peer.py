"""neuralforecast's DeepAR and Informer. neural.py runs `neural_peer.py NAME` in a folder of inputs.

The networks have the library's default sizes. docs/neural.md lists each setting that is not its default, and why.
"""

import sys

import numpy as np
import polars as pl
from peers import DECILES, HORIZON, KNOWN, SEASON, TASK, filled, frequency, read, write

# Its defaults are 1,000 and 5,000 steps of 1,024 windows: 20 to 160 times this work.
STEPS = round((250 if SEASON == 7 else 400) * TASK.get("effort", 1))
WINDOWS = 128


def refuse_connections(event, arguments):
    """The library imports Ray, which must stay asleep."""
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        raise PermissionError("The benchmark makes no connections.")


def with_dates(frame):
    """The frame with waves of the year and, for daily sales, of the week; and the names of those columns."""
    turns = {"year": pl.col("ds").dt.ordinal_day() / 365.25}
    if SEASON == 7:
        turns |= {f"week {n}": pl.col("ds").dt.weekday() * n / 7 for n in (1, 2, 3)}
    waves = {f"sin {name}": (2 * np.pi * turn).sin() for name, turn in turns.items()}
    waves |= {f"cos {name}": (2 * np.pi * turn).cos() for name, turn in turns.items()}
    return frame.with_columns(**waves), list(waves)


def forecast(name, history, future):
    """A row for each series and period ahead: the mean of the deciles, and then the deciles."""
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import DistributionLoss, MQLoss
    from neuralforecast.models import DeepAR, Informer

    history, dates = with_dates(filled(history).rename({"weight": "available_mask"}))
    shared = {
        "h": HORIZON,
        "input_size": max(2 * HORIZON, 52 if SEASON == 52 else 36),
        "futr_exog_list": [*KNOWN, *dates],
        "scaler_type": "standard",
        "max_steps": STEPS,
        "windows_batch_size": WINDOWS,
        "learning_rate": 0.001,
        "start_padding_enabled": True,
        "valid_loss": MQLoss(quantiles=DECILES),
        "valid_batch_size": 1024,
        **dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"), False),
    }
    if name == "deepar":
        model = DeepAR(loss=DistributionLoss("StudentT", quantiles=DECILES), h_train=HORIZON, **shared)
    else:
        model = Informer(loss=MQLoss(quantiles=DECILES), num_lr_decays=3, **shared)
    engine = NeuralForecast([model], freq=frequency(future))
    engine.fit(history.to_pandas())
    table = engine.predict(futr_df=with_dates(future)[0].to_pandas()).sort_values(["unique_id", "ds"])
    quantiles = np.sort(table.iloc[:, -len(DECILES) :].to_numpy())
    return np.column_stack([quantiles.mean(1), quantiles])


if __name__ == "__main__":
    sys.addaudithook(refuse_connections)
    series, history, future = read()
    write(series, future, forecast(sys.argv[1], history, future))
