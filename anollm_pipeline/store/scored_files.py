"""The files in a scored batch's folder."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from anollm_pipeline.store import parquet, shapes


@contextmanager
def scores_writer(folder: Path, columns: shapes.Shape) -> Iterator[Callable[[pa.Table], None]]:
    """Flagged rows also go to a small file of their own, so that the queue is quick over any history."""
    with (
        parquet.writer(folder / "scores.parquet", columns | shapes.SCORES) as scores,
        parquet.writer(folder / "flagged.parquet", columns | shapes.SCORES) as flagged,
    ):

        def write(rows: pa.Table) -> None:
            scores.write_table(rows)
            if len(flags := rows.filter(rows["anomaly_flag"])):
                flagged.write_table(flags)

        yield write


def retype_scores(old: Path, typed: Path, new: Path, columns: shapes.Shape) -> None:
    """Copy a scored batch, with the user's columns taken from newly typed rows."""
    shutil.copytree(old, new, ignore=shutil.ignore_patterns("scores.parquet", "flagged.parquet"))
    with scores_writer(new, columns) as write:
        for scores, rows in zip(parquet.chunks(old / "scores.parquet"), parquet.chunks(typed), strict=True):
            merged = parquet.columns_of(scores) | parquet.columns_of(rows)
            write(parquet.table(columns | shapes.SCORES, merged, len(rows)))
