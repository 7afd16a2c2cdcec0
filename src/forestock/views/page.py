"""Templates with what they need, for the reports and the app; and one offline HTML page from a template."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from forestock.language import spoken, t, translated, word
from forestock.options import File
from forestock.stored.atomic import replacing
from forestock.views import text

# The English headings that are not just their columns' names with a capital.
HEADINGS = {
    "wmape": "Error (wMAPE)",
    "accuracy": "Min/max accuracy",
    "wql": "Quantile loss",
    "coverage": "Inside the range",
    "mae": "MAE",
    "rmse": "RMSE",
    "mape": "MAPE",
    "smape": "sMAPE",
    "mase": "MASE",
    "r2": "R², median series",
    "abc": "ABC",
    "crps": "CRPS",
    "stockout_chance_without": "Stock-out risk without order",
    "stockout_chance_with": "Stock-out risk with order",
}
# Columns whose cells are our own terms, not the user's labels.
TERM_COLUMNS = {"class", "part", "peak", "seasonal_by", "by", "policy", "constraint", "warning", "tier"}
HTML_LANGUAGES = {"zh": "zh-Hans"}  # where the tag is not our code


@dataclass(frozen=True)
class Grid:
    """A table as it is shown."""

    headings: list[str]
    rows: list[list[str]]
    numeric: list[bool]  # for each column


def heading(column: str) -> str:
    """In the language being spoken, or else in English."""
    if word(column) != column:
        return word(column)
    return HEADINGS.get(column) or column[:1].upper() + column[1:].replace("_", " ")


def _as_grid(table: pl.DataFrame) -> Grid:
    rows = [[_show_cell(column, value) for column, value in row.items()] for row in table.iter_rows(named=True)]
    return Grid([heading(column) for column in table.columns], rows, [kind.is_numeric() for kind in table.dtypes])


def _show_cell(column: str, value: object) -> str:
    shown = text.cell(column, value)
    if column not in TERM_COLUMNS:
        return shown
    return "; ".join(_translate_term(term) for term in text.split_terms(shown))


def _translate_term(term: str) -> str:
    """A term may have a comma in it, or be a list such as "Jun, Jul"."""
    return word(term) if word(term) != term else ", ".join(map(word, term.split(", ")))


def _html_language() -> str:
    return HTML_LANGUAGES.get(spoken(), spoken())


def templates(*packages: str) -> Environment:
    """The templates of these packages, which may include those of the reports."""
    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "forestock.views")])
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False)
    pages.filters |= {
        "number": text.number,
        "share": text.share,
        "grid": _as_grid,
        "word": word,
        "translated": translated,
    }
    pages.globals |= {"_": t, "language": _html_language}
    return pages


def write_page(template: str, path: File, **content: Any) -> None:
    """`content` has the template's variables. The page holds its scripts and styles, so it needs no connection."""
    from plotly.offline import get_plotlyjs

    page = templates().get_template(template).render(plotly=get_plotlyjs(), today=date.today(), **content)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
