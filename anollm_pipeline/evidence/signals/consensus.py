"""Whether a cell agrees with the other rows about the same thing: this hospital's zip code, this flight's time.

It applies where one column mostly settles another. Unlike `pairs`, it counts a new value, and a wrong one that
several rows repeat.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence import wording
from anollm_pipeline.evidence.cells import Cells, label_keys
from anollm_pipeline.evidence.counts import Counts
from anollm_pipeline.evidence.signals.pair_table import PairTable
from anollm_pipeline.evidence.signals.signal import EncodedRows, Signal, statistic

_MOST_COLUMNS = 30
_MOST_WITNESSES = 3  # for each column
_CHOICE_ROWS = 10_000
_LEAST_CUT = 0.25  # of the errors made by always guessing the column's commonest value
_FEW_ERRORS, _MANY_VALUES = 0.1, 20
_BELIEVABLE = 0.6  # the share of a value's rows that agree, from which a reason quotes them


@dataclass(frozen=True, eq=False)
class Consensus(Signal):
    reads_categories_only: ClassVar[bool] = True

    pairs: list[list[str]]  # each a witness, and the column that it mostly settles
    counts: Counts
    own: bool = False  # the counts include the rows that are measured

    @classmethod
    def fit(cls, training: EncodedRows, held_out: EncodedRows) -> list[Self]:
        counted, trial = training.cells.sample(_CHOICE_ROWS), held_out.cells
        witnesses, pairs = list(training.of_kind("category", "text"))[:_MOST_COLUMNS], []
        repeating = [n for n in training.of_kind("number") if counted[n].nunique() < counted[n].count() / 3]
        for column in [*witnesses, *repeating][:_MOST_COLUMNS] if witnesses else ():
            labels, truth = counted.labels(column), trial.labels(column)
            if not (filled := truth.codes >= 0).any() or not len(labels.distinct):
                continue
            by_chance = np.mean(truth.keys[filled] != label_keys([labels.distinct[labels.counts.argmax()]]))
            errors = {}
            for witness in (name for name in witnesses if name != column):
                guesses, _ = PairTable.of(counted.labels(witness).keys, labels.keys).commonest(
                    trial.labels(witness).keys
                )
                errors[witness] = np.mean((guesses != truth.keys)[filled])
            by_luck = 2 * np.sqrt(by_chance * (1 - by_chance) / filled.sum())
            enough = min((1 - _LEAST_CUT) * by_chance - by_luck, min(errors.values(), default=0) + 0.05)
            # A witness with few values names no one thing, so it must settle the column all but wholly.
            pairs += [
                [witness, column]
                for witness in sorted(errors, key=errors.__getitem__)[:_MOST_WITNESSES]
                if errors[witness] < enough
                and (errors[witness] < _FEW_ERRORS or len(counted.labels(witness).distinct) >= _MANY_VALUES)
            ]
        return [cls(pairs, Counts.total([])).refit(training)] if pairs else []

    def refit(self, normal: EncodedRows) -> Self:
        return replace(self, counts=Counts.total(self.summarize(normal.cells)))

    def summarize(self, rows: Cells) -> list[Counts]:
        return [
            Counts.of(statistic("consensus", a, b), rows.labels(a).keys, rows.labels(b).keys)
            for a, b in self.pairs
        ]

    def with_context(self, context: Counts, includes_rows: bool) -> Self:
        return replace(self, counts=self.counts + context, own=includes_rows)

    def measure(self, rows: EncodedRows) -> np.ndarray:
        """The log of how many more rows have the commonest value than this one, over the witnesses that know."""
        found, voices, fields = rows.zeros(), rows.zeros(), rows.of_kind("category", "text", "number")
        for (witness, column), table in zip(self.pairs, self._tables, strict=True):
            first, second = rows.cells.labels(witness).keys, rows.cells.labels(column).keys
            together, totals, _ = table.seen(first, second, self.own)
            commonest, most = table.commonest(first)
            dissent = np.log1p(most / (together + 0.5)) * (commonest != second) * (totals[0] > 0)
            found[:, fields[column]] += dissent * np.sqrt(most / totals[0].clip(min=1)).clip(max=1)
            voices[:, fields[column]] += totals[0] > 0
        return found / voices.clip(min=1)

    def remarks(self, rows: EncodedRows, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        column, outcomes = rows.fields[field], rows.vocabulary.categories.get(field)
        if outcomes is None or column.kind != "category":
            return None
        found = []
        spelled = [label and column.spellings.get(label, label) for label in outcomes.labels]
        texts = wording.cut(pd.Series(spelled, label_keys(outcomes.labels), dtype="str"))
        texts = texts[~texts.index.duplicated()]
        for (witness, settled), table in zip(self.pairs, self._tables, strict=True):
            if settled == column.column:
                first, second = (rows.cells.labels(name).keys[positions] for name in (witness, settled))
                commonest, most = table.commonest(first)
                sure = (most >= (_BELIEVABLE * table.seen(first, second, self.own)[1][0]).clip(min=2)) & (
                    commonest != second
                )
                found.append(
                    pd.DataFrame({"expected": texts.reindex(commonest).array, "given": witness})[
                        sure
                    ].dropna()
                )
        return pd.concat(found).groupby(level=0).first() if found else None

    @cached_property
    def _tables(self) -> list[PairTable]:
        return [PairTable(*self.counts.part(statistic("consensus", *pair))) for pair in self.pairs]
