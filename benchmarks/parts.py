"""Parts that the usual tasks cannot measure, on a twentieth of Rossmann's stores. Customers are their traffic."""

import polars as pl
from common import parser_for

import forestock

sales = pl.read_parquet(parser_for(__doc__).parse_args().data / "rossmann" / "sales.parquet")
sales = sales.filter(pl.col("location").rank("dense") % 20 == 0)
sales = sales.select("location", "date", "quantity", "promo", "customers")
for models, windows in (("default,default+traffic", 3), ("seq2seq,seq2seq+fds,seq2seq+lds", 1)):
    result = forestock.backtest(
        sales, keys="location", absent="unknown", country="DE", horizon=14, windows=windows, models=models
    )
    print(result.scores().select("model", "wql").rows(), flush=True)
