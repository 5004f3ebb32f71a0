"""Whether a cell agrees with the other rows about the same thing: this hospital's zip code, this flight's time.

It applies where one column mostly settles another. Unlike `pairs`, it counts a new value, and a wrong one that
several rows repeat.
"""

from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.signals.counted_pairs import CountedPairs, pair_keys
from anollm_pipeline.evidence.signals.signal import EncodedRows
from anollm_pipeline.profile.cells import Cells, label_keys
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.pair_table import PairTable

_MOST_COLUMNS = 30
_MOST_WITNESSES = 3  # for each column
_CHOICE_ROWS = 10_000
_LEAST_CUT = 0.25  # of the errors made by always guessing the column's commonest value
_FEW_ERRORS, _SOME_ERRORS, _MANY_ERRORS = 0.1, 0.2, 0.6
_MANY_VALUES = 20
_BELIEVABLE = 0.6  # the share of a value's rows that agree, from which a reason quotes them


class Consensus(CountedPairs):
    """Each of its `pairs` is a witness, and the column that the witness mostly settles."""

    counted_as = "consensus"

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
            errors = {name: _errors(counted, trial, name, column) for name in witnesses if name != column}
            by_luck = 2 * np.sqrt(by_chance * (1 - by_chance) / filled.sum())
            enough = min((1 - _LEAST_CUT) * by_chance - by_luck, min(errors.values(), default=0) + 0.05)
            pairs += [
                [witness, column]
                for witness in sorted(errors, key=errors.__getitem__)[:_MOST_WITNESSES]
                if errors[witness] < enough and _settles(counted, trial, witness, column, errors[witness])
            ]
        return [cls(pairs=pairs, counts=Counts.total([])).refit(training)] if pairs else []

    def measure(self, rows: EncodedRows) -> np.ndarray:
        """The log of how many more rows have the commonest value than this one, over the witnesses that know."""
        found, witnesses, fields = rows.zeros(), rows.zeros(), rows.of_kind("category", "text", "number")
        for (witness, column), table in zip(self.pairs, self.tables, strict=True):
            first, second = pair_keys(rows.cells, [witness, column])
            together, totals, _ = table.seen(first, second, self.own)
            commonest, most = table.commonest(first)
            dissent = np.log1p(most / (together + 0.5)) * (commonest != second) * (totals[0] > 0)
            found[:, fields[column]] += dissent * np.sqrt(most / totals[0].clip(min=1)).clip(max=1)
            witnesses[:, fields[column]] += totals[0] > 0
        return found / witnesses.clip(min=1)

    def remarks(self, rows: EncodedRows, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        column, found = rows.fields[field], []
        for (witness, settled), table in zip(self.pairs, self.tables, strict=True):
            if settled == column.column and column.kind == "category":
                first, second = (rows.cells.labels(name).keys[positions] for name in (witness, settled))
                commonest, most = table.commonest(first)
                enough = (_BELIEVABLE * table.seen(first, second, self.own)[1][0]).clip(min=2)
                remarks = pd.DataFrame({"expected": rows.spelled(field, commonest), "given": witness})
                found.append(remarks[(most >= enough) & (commonest != second)].dropna())
        return pd.concat(found).groupby(level=0).first() if found else None


def _errors(counted: Cells, trial: Cells, witness: str, column: str) -> float:
    """The share of the trial's filled cells that are not the commonest for their witness."""
    table, truth = PairTable.of(*pair_keys(counted, [witness, column])), trial.labels(column)
    wrong = (table.commonest(trial.labels(witness).keys)[0] != truth.keys)[truth.codes >= 0]
    return float(wrong.mean()) if len(wrong) else 1


def _settles(counted: Cells, trial: Cells, witness: str, column: str, errors: float) -> bool:
    """Many errors are faults only where both columns describe one thing, so that each tells the other.

    A card has a favourite merchant, but that merchant has many cards. An office has a favourite card, but its
    other cards are just as much its own. A witness with few values names no one thing.
    """
    if len(counted.labels(witness).distinct) < _MANY_VALUES:
        return errors < _FEW_ERRORS
    return errors < _SOME_ERRORS or errors / 2 < _errors(counted, trial, column, witness) < _MANY_ERRORS
