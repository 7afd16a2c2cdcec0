"""Templates with what they need, for the reports and the app; and one offline HTML page from a template."""

from datetime import date
from typing import Any

import polars as pl
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from forestock.language import spoken, t, translated, word
from forestock.messages.as_json import text_from_json
from forestock.options import File
from forestock.stored.atomic import replacing
from forestock.views import text

HEADINGS = {
    "wmape": "Error (wMAPE)", "accuracy": "Min/max accuracy", "wql": "Quantile loss", "coverage": "Inside the range",
    "mae": "MAE", "rmse": "RMSE", "mape": "MAPE", "smape": "sMAPE", "mase": "MASE", "r2": "R²", "abc": "ABC",
    "crps": "CRPS", "stockout_chance_without": "Stock-out risk without order",
    "stockout_chance_with": "Stock-out risk with order",
}  # fmt: skip
# Columns whose cells are our own terms, not the user's labels.
TERMS = {"class", "part", "peak", "seasonal_by", "by", "policy", "constraint", "warning"}


def heading(name: str) -> str:
    english = HEADINGS.get(name) or name[:1].upper() + name[1:].replace("_", " ")
    return english if word(name) == name else word(name)


def terms(cell: str) -> str:
    """One of our terms, or a list of them."""
    mark = "; " if "; " in cell else ", "
    return word(cell) if word(cell) != cell else mark.join(map(word, cell.split(mark)))


def _grid(table: pl.DataFrame) -> dict[str, Any]:
    rows = [
        [(terms if name in TERMS else str)(text.cell(name, value)) for name, value in row.items()]
        for row in table.iter_rows(named=True)
    ]
    return {"headings": [*map(heading, table.columns)], "rows": rows, "numeric": [k.is_numeric() for k in table.dtypes]}


def templates(*packages: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "forestock.views")])
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False)
    pages.filters |= {"number": text.number, "share": text.share, "grid": _grid, "heading": heading, "terms": terms}
    pages.filters |= {"word": word, "translated": translated, "stored_text": text_from_json}
    pages.globals |= {"_": t, "language": lambda: {"zh": "zh-Hans"}.get(spoken(), spoken())}
    return pages


def write_page(template: str, path: File, **content: Any) -> None:
    from plotly.offline import get_plotlyjs

    page = templates().get_template(template).render(plotly=get_plotlyjs(), today=date.today(), **content)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
