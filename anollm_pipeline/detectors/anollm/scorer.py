"""What a preset supplies to the engine: how cells become positions, and which body reads them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.text import TEXT, to_pandas
from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.detectors.base import Trained
from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.expectation import Expectation
from anollm_pipeline.profile.bins import Binner, Field
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.settings import ModelSettings


def no_remarks(rows: np.ndarray, fields: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        dict.fromkeys(["expected", "given", "note", "signal"], to_pandas(pa.nulls(len(rows), TEXT)))
    )


@dataclass(frozen=True)
class Evidence:
    fields: list[Field]
    contributions: np.ndarray  # [rows, fields]; a row's add up to its score
    expected: Callable[[int, np.ndarray], Expectation]  # from a field's index and row positions
    # From some cells' rows and fields to what `Signal.remarks` says of each, which is missing where none speaks.
    remarks: Callable[[np.ndarray, np.ndarray], pd.DataFrame] = no_remarks
    twins: Sequence[list[str]] = ()  # pairs of columns that say the same


@dataclass(frozen=True)
class TrainingData:
    rows: Typed
    cells: pd.DataFrame  # the same rows, binned
    training: np.ndarray  # positions, as are the next two
    held_out: np.ndarray
    anomalies: np.ndarray
    uses_context: bool


class Scorer(ABC):
    binner: Binner

    @classmethod
    @abstractmethod
    def learn(
        cls, binner: Binner, settings: ModelSettings, data: TrainingData, checkpoint: Checkpoint | None
    ) -> tuple[Self, Trained]: ...

    @classmethod
    @abstractmethod
    def load(cls, binner: Binner, settings: ModelSettings, folder: Path) -> Self: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def evidence(self, rows: Cells, cells: pd.DataFrame) -> Evidence:
        """`cells` are the same rows, binned."""

    @abstractmethod
    def embed(self, cells: pd.DataFrame) -> np.ndarray:
        """[rows, width]: the body's last hidden states, averaged over each row."""

    @property
    def uses_all_cores(self) -> bool:
        """Whether most of its work is large products, so that scoring two blocks at once would gain nothing."""
        return True

    def summarize(self, rows: Cells) -> Counts:
        return Counts.total([])

    def with_context(self, context: Counts) -> Self:
        return self

    def before_held_out_rows(self) -> Self:
        return self
