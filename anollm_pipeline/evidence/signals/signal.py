"""The shape of a signal, and the rows that signals read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells, evenly_spaced, label_keys
from anollm_pipeline.profile.counts import Counts, look_up

if TYPE_CHECKING:
    from anollm_pipeline.model.network.names import NameVectors
    from anollm_pipeline.model.network.predictor import Prediction, Predictor
    from anollm_pipeline.model.network.topics import Texts
    from anollm_pipeline.model.network.vocabulary import Encoded, Vocabulary
    from anollm_pipeline.profile.bins import Field

REACH = 30  # standard deviations; further out than that, the surprise alone keeps growing


@dataclass(frozen=True)
class EncodedRows:
    """Rows as they were typed, and as the network reads and predicts them."""

    cells: Cells
    fields: list[Field]
    predictor: Predictor
    names: NameVectors
    table: Encoded
    texts: dict[int, Texts]  # by field
    # Numbers that their groups account for, which distances leave out.
    explained: frozenset[str] = frozenset()
    twins: Sequence[list[str]] = ()  # columns that say the same
    _worked_out: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.table.cells)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.predictor.vocabulary

    @cached_property
    def targets(self) -> np.ndarray:
        """[rows, fields]: a number's bin (NaN for missing), or a category's outcome."""
        return self.table.targets.numpy()[self.table.cells.numpy()]

    @cached_property
    def prediction(self) -> Prediction:
        return self.predictor.read(self.table)

    def once[T](self, work: Callable[..., T], *arguments: Hashable) -> T:
        """`work(rows, *arguments)`, kept so that a signal's remarks need not measure again."""
        if (key := (work, *arguments)) not in self._worked_out:
            self._worked_out[key] = work(self, *arguments)
        return self._worked_out[key]

    def of_kind(self, *kinds: str) -> dict[str, int]:
        """The columns whose fields are of these kinds, each with its field."""
        return {field.column: index for index, field in enumerate(self.fields) if field.kind in kinds}

    def spelled(self, field: int, keys: np.ndarray) -> pd.Series:
        """A category's values as the history wrote them, from their keys. Missing for one that it seldom had."""
        labels, spellings = self.vocabulary.categories[field].labels, self.fields[field].spellings
        known = label_keys(labels)
        order = np.argsort(known)
        places, distinct = pd.factorize(look_up(known[order], order + 1, keys))
        found = (labels[place - 1] if place else None for place in distinct)
        texts = pd.array([label and spellings.get(label, label) for label in found], dtype="str")
        return wording.cut(pd.Series(texts.take(places)))

    def zeros(self) -> np.ndarray:
        return np.zeros((len(self), len(self.fields)))

    def take(self, rows: np.ndarray) -> Self:
        taken = replace(
            self,
            cells=self.cells.take(rows),
            table=self.table.take(rows),
            texts={field: replace(part, codes=part.codes[rows]) for field, part in self.texts.items()},
        )
        if "prediction" in vars(self):  # running the network again would cost far more
            vars(taken)["prediction"] = self.prediction.take(rows)
        return taken

    def sample(self, most: int) -> Self:
        return self if len(self) <= most else self.take(evenly_spaced(len(self), most))


@dataclass(frozen=True, eq=False)
class Signal(ABC):
    """One kind of evidence. Its fields are all that is stored: arrays, `Counts`, and what JSON can hold."""

    reads_categories_only: ClassVar[bool] = False
    reads_network: ClassVar[bool] = False
    is_slow: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, training: EncodedRows, held_out: EncodedRows) -> Sequence[Self]:
        """As many as the table calls for, which may be none. `held_out` only guides choices."""

    @abstractmethod
    def measure(self, rows: EncodedRows) -> np.ndarray:
        """[rows, fields], none below zero."""

    def refit(self, normal: EncodedRows) -> Self:
        """With the same choices, from other rows. For a signal that stores rows or counts."""
        return self

    def summarize(self, rows: Cells) -> list[Counts]:
        """What these rows add to the context of others."""
        return []

    def with_context(self, context: Counts, includes_rows: bool) -> Self:
        """If the context includes the rows to be measured, each is left out of its own evidence."""
        return self

    def blamed(self, rows: EncodedRows, own: np.ndarray, mismatches: np.ndarray) -> np.ndarray:
        """Its weighted evidence, moved to other cells if `mismatches` among the categories show the fault there."""
        return own

    def remarks(self, rows: EncodedRows, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        """For some cells, where it knows better than the network: what was `expected`, and what that is `given`.

        A `note` may stand in where nothing was expected.
        """
        return None


def statistic(*names: str) -> int:
    """The key under which a signal keeps one kind of sums in `Counts`."""
    return int(label_keys(["\x1f".join(names)])[0])


def spread(held_out: np.ndarray, least: float, level: float = 0.95) -> tuple[float, float]:
    """The median of a signal on held-out rows, and its unit: the way from there to the quantile at `level`.

    `least` keeps a signal that hardly varies in normal rows from being blown up into noise.
    """
    if not len(held_out):
        return 0.0, least
    median, high = np.median(held_out), np.quantile(held_out, level, method="lower")  # never the one wildest
    return float(median), max(float(high - median), least)


def softplus(values: np.ndarray, sharpness: float = 1) -> np.ndarray:
    scaled = sharpness * values
    return (np.maximum(scaled, 0) + np.log1p(np.exp(-np.abs(scaled)))) / sharpness
