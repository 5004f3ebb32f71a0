"""Whether a cell agrees with the other rows about the same thing: this hospital's zip code, this flight's time.

It applies where one column mostly settles another. Unlike `pairs`, it counts a new value, and a wrong one that
several rows repeat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.counted_pairs import CountedPairs, pair_keys
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.pair_table import PairTable
from anollm_pipeline.profile.profiled import ProfiledCells

_MOST_COLUMNS = 24
_REPEATING = 0.8  # distinct values for each filled cell, at most
_MOST_WITNESSES = 3  # for each column
_CHOICE_ROWS = 5000
_LEAST_CUT = 0.25  # of the errors made by always guessing the column's commonest value
_FEW_ERRORS, _SOME_ERRORS, _MANY_ERRORS = 0.1, 0.2, 0.6
_AS_GOOD = 0.05  # more errors than the best witness makes
_MANY_VALUES = 20
_BELIEVABLE = 0.6  # the share of a value's rows that agree, from which a reason quotes them


@dataclass(frozen=True, eq=False, kw_only=True)
class Consensus(CountedPairs):
    """Each of its `pairs` is a witness, and the column that the witness mostly settles."""

    counted_as = "consensus"

    # By their places, the pairs that all but always hold. Each has the rarity of its exceptions, in nats.
    firm: Sequence[tuple[int, float]] = ()

    @classmethod
    def fit(cls, training: ProfiledCells, held_out: ProfiledCells) -> list[Self]:
        counted, pairs, firm = training.sample(_CHOICE_ROWS), list[list[str]](), []
        present = [name for name in training.as_written if name in counted]
        repeating = [
            name for name in present if 1 < counted[name].nunique() < _REPEATING * counted[name].count()
        ]
        columns = sorted(repeating, key=lambda name: counted[name].dtype != "str")[:_MOST_COLUMNS]
        trials = {(a, b): _Trial.of(counted, held_out, a, b) for a, b in permutations(columns, 2)}
        for column in columns:
            able = [
                name
                for name in columns
                if name != column and _settles(trials[name, column], trials[column, name])
            ]
            best = sorted(able, key=lambda name: -trials[name, column].gain)[:_MOST_WITNESSES]
            for witness in best:
                trial = trials[witness, column]
                if trial.gain > 0 and trial.errors < trials[best[0], column].errors + _AS_GOOD:
                    if trial.errors < _FEW_ERRORS:
                        firm.append((len(pairs), -np.log(trial.errors + 1 / trial.rows)))
                    pairs.append([witness, column])
        return [cls(pairs=pairs, firm=firm, counts=Counts.total([])).refit(training)] if pairs else []

    def measure(self, rows: ProfiledCells) -> list[Part]:
        """Where a firm pair is broken, either cell may be wrong. Each counts as far as its other firm pairs are too."""
        (dissents, knows), fields, parts = rows.once(self._dissents), self._fields(rows), []
        is_firm = self._rarities > 0
        if loose := np.unique(fields[~is_firm, 1]).tolist():
            each = [~is_firm & (fields[:, 1] == field) for field in loose]
            parts.append(
                Part("dissent", loose, np.array([_mean(dissents[mine], knows[mine]) for mine in each]).T)
            )
        sizes, broken = self._rarities[:, None] * np.tanh(dissents / 2), rows.once(self._broken)
        for kind, side in ("broken_witness", 0), ("broken_dependency", 1):
            if own := np.unique(fields[is_firm, side]).tolist():
                found = [broken[field] * sizes[fields[:, side] == field].max(0) for field in own]
                parts.append(Part(kind, own, np.array(found).T))
        return parts

    def blamed(self, rows: ProfiledCells, own: np.ndarray, mismatches: np.ndarray) -> np.ndarray:
        """A zip code that disputes both its town and its county is the one wrong cell, if those two agree.

        Where nothing tells an id from the cell that it disputes, they share the blame.
        """
        dissents, broken, found = rows.once(self._dissents)[0], rows.once(self._broken), own.copy()
        for index, _ in self.firm:
            witness, column = self._fields(rows)[index]
            if len(at := np.flatnonzero(dissents[index])):
                lead = broken[witness][at] - broken[column][at]
                share = (lead > 0) + (lead == 0) * (rows.fields[witness].column in rows.rows.ids) / 2
                found[at, witness] += share * found[at, column]
                found[at, column] *= 1 - share
        return found

    @cached_property
    def _rarities(self) -> np.ndarray:
        return np.array([dict(self.firm).get(index, 0) for index in range(len(self.pairs))])

    def _fields(self, rows: ProfiledCells) -> np.ndarray:
        """[pairs, 2]"""
        fields = rows.as_written
        return np.array([[fields[name] for name in pair] for pair in self.pairs])

    def _broken(self, rows: ProfiledCells) -> dict[int, np.ndarray]:
        """By field, the share of its firm pairs that each row breaks."""
        (dissents, knows), fields, is_firm = rows.once(self._dissents), self._fields(rows), self._rarities > 0
        each = {field: is_firm & (fields == field).any(1) for field in np.unique(fields[is_firm])}
        return {field: _mean(dissents[mine] > 0, knows[mine]) for field, mine in each.items()}

    def _dissents(self, rows: ProfiledCells) -> tuple[np.ndarray, np.ndarray]:
        """[pairs, rows] of the log of how many more rows have the commonest value, and of whether any row knows."""
        dissents, knows = np.zeros((2, len(self.pairs), len(rows)))
        for index, (pair, table) in enumerate(zip(self.pairs, self.tables, strict=True)):
            if all(name in rows for name in pair):
                first, second = pair_keys(rows, pair)
                commonest, most = table.commonest(first)
                knows[index] = most > self.own
                differs = np.flatnonzero(commonest != second)
                together, totals, _ = table.seen(first[differs], second[differs], self.own)
                knows[index, differs], most = totals[0] > 0, most[differs]
                agreement = np.sqrt(most / totals[0].clip(min=1)).clip(max=1)
                dissents[index, differs] = np.log1p(most / (together + 0.5)) * agreement * (totals[0] > 0)
        return dissents, knows

    def remarks(self, rows: ProfiledCells, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        column, found = rows.fields[field], []
        for (witness, settled), table in zip(self.pairs, self.tables, strict=True):
            if settled == column.column and column.kind == "category" and witness in rows:
                first, second = (rows.keys(name)[positions] for name in (witness, settled))
                commonest, most = table.commonest(first)
                enough = (_BELIEVABLE * table.seen(first, second, self.own)[1][0]).clip(min=2)
                remarks = pd.DataFrame({"expected": rows.spelled(field, commonest), "given": witness})
                found.append(remarks[(most >= enough) & (commonest != second)].dropna())
        if column.kind != "category":  # whose values are stored only as hashes, and so cannot be quoted
            for pair, dissent in zip(self.pairs, rows.once(self._dissents)[0], strict=True):
                if column.column in pair:
                    other = pair[1 - pair.index(column.column)]
                    found.append(pd.DataFrame({"given": other}, np.flatnonzero(dissent[positions] > 0)))
        return pd.concat(found).groupby(level=0).first() if found else None


class _Trial(NamedTuple):
    """How well a witness tells another column, on held-out rows whose witness the history has."""

    values: int  # the witness's
    rows: int
    errors: float  # the share of those rows that do not have the witness's commonest value
    gain: float  # the share of all rows that it gets right, beyond a plain guess and beyond luck

    @classmethod
    def of(cls, counted: Cells, trial: Cells, witness: str, column: str) -> Self:
        table, truth = PairTable.of(*pair_keys(counted, [witness, column])), trial.keys(column)
        guesses, most = table.commonest(trial.keys(witness))
        known = (most > 0) & trial[column].notna().to_numpy()
        if not known.any():
            return cls(table.values(0), 0, 1, 0)
        errors = np.mean(guesses[known] != truth[known])
        by_chance = 1 - np.unique(truth[known], return_counts=True)[1].max() / known.sum()
        by_luck = 2 * np.sqrt((by_chance * (1 - by_chance) + 1 / known.sum()) / known.sum())
        return cls(
            table.values(0),
            known.sum(),
            errors,
            known.mean() * ((1 - _LEAST_CUT) * by_chance - by_luck - errors),
        )


def _settles(trial: _Trial, back: _Trial) -> bool:
    """Many errors are faults only where both columns describe one thing, so that each tells the other.

    A card has a favourite merchant, but that merchant has many cards. An office has a favourite card, but its
    other cards are just as much its own. A witness with few values names no one thing.
    """
    if trial.values < _MANY_VALUES:
        return trial.errors < _FEW_ERRORS
    return trial.errors < _SOME_ERRORS or trial.errors / 2 < back.errors < _MANY_ERRORS


def _mean(evidence: np.ndarray, knows: np.ndarray) -> np.ndarray:
    return evidence.sum(0) / knows.sum(0).clip(min=1)
