"""One column of a table: what kind of cells it holds, and the forms of it that are worked out only once."""

from dataclasses import dataclass
from typing import SupportsInt

import numpy as np
import polars as pl

from forestock.arrays import Bools
from forestock.messages import Text
from forestock.tables import dates, numbers
from forestock.tables.coded import Coded, as_text

SAMPLE_CELLS = 300
SHOWN_CHARACTERS = 60  # of a cell in a message
ERROR_CELL = r"^\s*#(N/A|[A-Z][A-Z/0_]+[!?]|#+)\s*$"  # what a spreadsheet shows for a broken formula

_CODE_OR_DATE = r"^\s*(0\d|\d\d?\.\d\d?\.\d{2,4}\s*$)"  # 007 or 1.6.2024
_NUMBER = r"^[-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?$"
_MOSTLY_NUMBERS = 0.7  # of the distinct values
_MOSTLY_DATES = 0.6  # of the sample


class CellError(Exception):
    """A fault in a column, at the index of a cell if it has one. The table adds the file and the row's number."""

    def __init__(self, cause: Text, remedy: Text, index: SupportsInt | None = None) -> None:
        super().__init__(cause, remedy, index)
        self.cause = cause
        self.remedy = remedy
        self.index = index


@dataclass
class Column:
    cells: pl.Series
    # These two depend on the dialect, so the table works them out.
    as_numbers: pl.Series | None = None
    as_dates: Coded | None = None
    # Worked out when first asked for.
    _coded: Coded | None = None
    _labels: Coded | None = None
    _sample: pl.Series | None = None
    _floats: pl.Series | None = None
    _runs: pl.DataFrame | None = None

    @property
    def name(self) -> str:
        return self.cells.name

    @property
    def is_text(self) -> bool:
        return self.cells.dtype == pl.String

    def coded(self) -> Coded:
        if self._coded is None:
            self._coded = Coded.of(self.cells)
        return self._coded

    def labels(self) -> Coded:
        """Coded, with each value as the text that a person sees."""
        if self._labels is None:
            coded = self.coded()
            self._labels = Coded(as_text(coded.values).alias(self.name), coded.codes)
        return self._labels

    def sample(self) -> pl.Series:
        """Up to a few hundred filled cells, from all over the column."""
        if self._sample is None:
            filled = self.cells.drop_nulls()
            self._sample = filled.gather(np.arange(0, len(filled), len(filled) // SAMPLE_CELLS + 1))
        return self._sample

    def floats(self) -> pl.Series:
        """The cells that are plain numbers, such as 12.5, and null for all others."""
        if self._floats is None:
            as_float = pl.first().cast(pl.String).cast(pl.Float64, strict=False)
            self._floats = self.cells.to_frame().lazy().select(as_float).collect().to_series()  # lazy uses every core
        return self._floats

    def runs(self) -> pl.DataFrame:
        """The `len` and the `value` of each run of equal cells."""
        if self._runs is None:
            self._runs = self.cells.rle().struct.unnest()
        return self._runs

    def is_empty(self) -> bool:
        # Text in the first rows spares a pass over the whole column.
        if not self.is_text or _has_text(self.cells.head(20)):
            return self.cells.null_count() == len(self.cells)
        return not _has_text(self.cells)

    def is_numeric(self) -> bool:
        """Whether most of its distinct values are numbers, or all are yes and no. Codes such as 007 are not numbers."""
        if not self.is_text:
            return self.cells.dtype.is_numeric() or self.cells.dtype == pl.Boolean
        sample = self.sample()
        if sample.str.contains(_CODE_OR_DATE).any():
            return False
        if not sample.cast(pl.Float64, strict=False).has_nulls():
            if self.floats().null_count() == self.cells.null_count():
                return True
            # Rare labels hide among the numbers, as in 0, 0, a, 0. Each distinct value then counts once.
            sample = self.coded().values.drop_nulls().sort()
        text = _given(sample.gather_every(len(sample) // 1000 + 1).unique())
        is_number = numbers.bare(text).str.contains(_NUMBER)
        return bool(text.is_in(numbers.YES_OR_NO).all() or is_number.sum() > _MOSTLY_NUMBERS * len(text))

    def is_flag(self) -> bool:
        """Whether its cells say yes or no."""
        if not self.is_text:
            return self.cells.dtype == pl.Boolean
        text = _given(self.sample())
        return len(text) > 0 and bool(text.is_in([*numbers.YES_OR_NO, "x"]).all())

    def is_dates(self, plain_numbers: bool) -> bool:
        """Whether most cells are dates. Numbers such as 20240601 count only with `plain_numbers`."""
        sample = self.sample()
        if sample.dtype in (pl.Date, pl.Datetime):
            return True
        if sample.is_empty() or (self.is_numeric() and not plain_numbers):
            return False
        texts = sample.cast(pl.String).gather_every(len(sample) // 20 + 1).to_list()
        return dates.at_least(texts, int(_MOSTLY_DATES * len(texts)) + 1)

    def refuse(self, bad: Bools, fault: Text, remedy: Text | None = None) -> None:
        """Raises a CellError for the first bad row, if there is one. `fault` is such as "is not a date"."""
        if not bad.any():
            return
        first = int(bad.argmax())
        cause = Text(
            '"{cell}" in column "{column}" {fault} ({cells:,} in all).',
            cell=str(self.cells[first] or "")[:SHOWN_CHARACTERS],
            column=self.name,
            fault=fault,
            cells=bad.sum(),
        )
        raise CellError(cause, remedy or Text("Correct or empty those cells."), first)

    def refuse_error_cells(self) -> None:
        if not self.is_text:
            return
        coded = self.coded()
        is_broken = coded.values.str.contains(ERROR_CELL)
        if is_broken.any():
            remedy = Text("Mend the formula, or empty those cells.")
            self.refuse(coded.where(is_broken), Text("is a spreadsheet's error"), remedy)


def _has_text(cells: pl.Series) -> bool:
    return bool((cells.str.strip_chars() != "").any())


def _given(cells: pl.Series) -> pl.Series:
    """As tidy text, without the cells that are marked as missing."""
    text = numbers.tidy(cells)
    return text.filter(~text.is_in(numbers.NOT_GIVEN))
