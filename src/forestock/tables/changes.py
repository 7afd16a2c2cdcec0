"""The rows behind notes."""

import polars as pl

from forestock.messages import Note


def changes(notes: list[Note]) -> pl.DataFrame:
    """Every row that an assumption or a cleaning step touched: by its place in the file, or by its keys and date."""
    frames = [note.rows().select(pl.lit(note.topic).alias("step"), pl.all()) for note in notes if note.rows]
    return pl.concat(frames, how="diagonal_relaxed") if frames else pl.DataFrame(schema={"step": pl.String})
