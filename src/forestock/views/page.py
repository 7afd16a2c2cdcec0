"""One offline HTML page from a template."""

from datetime import date
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from forestock.language import t
from forestock.options import File
from forestock.tables import replacing
from forestock.views import text

HEADINGS = {
    "wmape": "Error (wMAPE)", "accuracy": "Min/max accuracy", "wql": "Quantile loss", "coverage": "Inside the range",
    "mae": "MAE", "rmse": "RMSE", "mape": "MAPE", "smape": "sMAPE", "mase": "MASE", "r2": "R²", "abc": "ABC",
}  # fmt: skip


def _grid(table: pl.DataFrame) -> dict[str, Any]:
    headings = [HEADINGS.get(name) or name[:1].upper() + name[1:].replace("_", " ") for name in table.columns]
    rows = [[text.cell(name, value) for name, value in row.items()] for row in table.iter_rows(named=True)]
    return {"headings": headings, "rows": rows, "numeric": [kind.is_numeric() for kind in table.dtypes]}


def write_page(template: str, path: File, **content: Any) -> None:
    from plotly.offline import get_plotlyjs

    pages = Environment(
        loader=PackageLoader("forestock.views"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    pages.filters |= {"number": text.number, "grid": _grid}
    pages.globals["_"] = t
    page = pages.get_template(template).render(plotly=get_plotlyjs(), today=date.today(), **content)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
