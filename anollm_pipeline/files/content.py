"""What the reader gives for a file of any format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.text import TEXT


class Reject(NamedTuple):
    """A line that is no row of the table."""

    line: int
    reason: str  # quotes no cell
    text: str


@dataclass(frozen=True)
class Chunk:
    """A stretch of a file. It may hold rejects and no rows."""

    rows: pa.RecordBatch  # every cell is large_string, as typed, and null where empty
    lines: np.ndarray  # from 1: each row's first line, its row in the sheet, or its Parquet row
    rejects: list[Reject]


@dataclass(frozen=True)
class Content:
    """A file's rows, to be gone through once. A fault further down the file raises UserError on the way."""

    columns: list[str]  # trimmed, with aliases applied and repeats merged
    chunks: Iterator[Chunk]
    usual_decimal: Literal["."] | None = "."  # for `Schema.draft`; None if semicolons leave the mark in doubt

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, TEXT) for name in self.columns])

    def collect(self) -> tuple[pd.DataFrame, np.ndarray, list[Reject]]:
        """All the rows in memory, their lines, and the rejects."""
        chunks = list(self.chunks)
        rows = pa.Table.from_batches([chunk.rows for chunk in chunks], self.schema)
        lines = np.concatenate([np.empty(0, np.int64), *(chunk.lines for chunk in chunks)])
        return rows.to_pandas(), lines, [reject for chunk in chunks for reject in chunk.rejects]
