"""Whether the bounded training sample costs accuracy: the whole M5 store, with ten times the rows and in partitions.

python benchmarks/sample.py --data DIR
"""

import tempfile
from pathlib import Path

from common import TASKS, parser_for, windows

import forestock
from forestock.demand.models import blend
from forestock.scale import layout
from forestock.scores import DECILES, range_scores

(window,) = windows(TASKS["m5"] | {"one_in": 1}, parser_for(__doc__).parse_args().data)
CASES = {
    "as it is": (blend.ROWS, layout.WHOLE, layout.BLOCK),
    "ten times the rows": (10 * blend.ROWS, layout.WHOLE, layout.BLOCK),
    "in ten partitions, fitted on a tenth of the series": (blend.ROWS, 0, 640_000),
}
for name, (blend.ROWS, layout.WHOLE, layout.BLOCK) in CASES.items():
    with tempfile.TemporaryDirectory() as folder:
        window.history.write_parquet(sales := Path(folder) / "sales.parquet")
        options = {key: window.task[key] for key in ("horizon", "absent", "country")}
        options |= {"keys": window.keys, "drivers": window.drivers, "attributes": list(window.attributes.values())}
        table = forestock.forecast(sales, out=Path(folder) / "forecast.parquet", **options).table
        rows = window.truth.join(table, [*window.keys, "date"], "left", validate="1:1")
        print(f"{name:50}wql {rows.select(range_scores(DECILES)['wql']).item():.4f}", flush=True)
