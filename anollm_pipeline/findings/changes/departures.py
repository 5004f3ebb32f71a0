"""Finds a batch's changes, and takes them out of its rows so that each can be judged on its other cells."""

from dataclasses import dataclass

import numpy as np

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.findings.cells import BLANK, Hashes, hash_of, joined
from anollm_pipeline.findings.changes.baseline import Baseline
from anollm_pipeline.findings.changes.change import LEAST_ROWS, Change, value_causes, with_usual
from anollm_pipeline.findings.changes.scales import scale_changes
from anollm_pipeline.findings.changes.values import value_changes

_ALIKE = 0.8  # the share of their rows that two changes have in common, if they are one event

Event = tuple[Change, ...]  # changes to the same rows, such as of a code and its description


def find_changes(sample: Typed, baseline: Baseline) -> list[Event]:
    """`sample` is of one batch."""
    if len(sample) < LEAST_ROWS:
        return []
    hashes = Hashes(sample)
    changes = [*value_changes(hashes, baseline), *scale_changes(hashes, baseline)]
    covered = [(change, change.covers(hashes, baseline)) for change in changes]
    covered = [(change, rows) for change, rows in covered if not _is_of_few(change, rows, hashes, baseline)]
    events: list[tuple[list[Change], np.ndarray]] = []
    for change, rows in sorted(covered, key=lambda pair: -pair[1].sum()):
        for event, others in events:
            shared = (rows & others).sum()
            if shared >= _ALIKE * rows.sum() and any(other.column == change.column for other in event):
                break  # it says nothing more
            if shared >= _ALIKE * (rows | others).sum():
                event.append(change)
                break
        else:
            events.append(([change], rows))
    return [tuple(event) for event, _ in events]


def _is_of_few(change: Change, rows: np.ndarray, hashes: Hashes, baseline: Baseline) -> bool:
    """Whether its rows are many only because a few documents repeat a value on each of their lines."""
    if (document := baseline.profiles[change.column].document) is None:
        return False
    numbers = hashes[document][rows]
    return bool(len(np.unique(numbers[numbers != BLANK])) + np.sum(numbers == BLANK) < LEAST_ROWS)


def exception_in(column: str) -> np.uint64:
    return hash_of(f"exception in {column}")


@dataclass(frozen=True)
class Departures:
    """How some rows depart from the history."""

    events: np.ndarray  # [rows, events]: whether the row is part of it
    novelty: np.ndarray  # [rows]: the cause that a rare or moved value gives a row, outside any change
    exceptions: np.ndarray  # [rows]: a cause that all the unusual values of a near-constant column share
    changed: dict[str, np.ndarray]  # for each column, the rows whose cell is part of a change
    columns: dict[str, np.ndarray]  # the same, with those whose cell is rare or has moved
    hashes: Hashes  # of the rows
    repairs: list[tuple[Change | str, np.ndarray]]  # a change or a column with rare values, and its rows
    baseline: Baseline | None

    @classmethod
    def of(cls, rows: Typed, events: list[Event], baseline: Baseline | None) -> Departures:
        members, hashes = np.zeros((len(rows), len(events)), bool), Hashes(rows)
        columns: dict[str, np.ndarray] = {}
        repairs: list[tuple[Change | str, np.ndarray]] = []
        novelty, exceptions = np.full(len(rows), BLANK), np.full(len(rows), BLANK)
        if baseline is None:
            return cls(members, novelty, exceptions, {}, columns, hashes, repairs, baseline)
        for index, event in enumerate(events):
            for change in event:
                covered = change.covers(hashes, baseline)
                members[:, index] |= covered
                columns[change.column] = columns.get(change.column, False) | covered
                repairs.append((change, covered))
        changed = dict(columns)
        # The column with the fewest values names the cause: a currency, and not the merchant that bills in it.
        for column in sorted(baseline.columns("category"), key=lambda name: -len(baseline.counts(name))):
            profile, codes = baseline.profiles[column], hashes[column]
            is_exception, causes = baseline.is_exception(column, codes), value_causes(column, codes)
            is_novel = is_exception | baseline.is_rare(column, codes)
            if profile.is_fixed and profile.key:
                causes = np.where(is_novel, causes, joined(causes, hashes[profile.key]))
                is_novel |= baseline.has_moved(column, codes, hashes[profile.key])
            is_novel &= ~columns.get(column, np.False_)
            if is_novel.any():
                novelty = np.where(is_novel, causes, novelty)
                exceptions[is_novel & is_exception] = exception_in(column)
                repairs.append((column, is_novel))
                columns[column] = columns.get(column, False) | is_novel
        return cls(members, novelty, exceptions, changed, columns, hashes, repairs, baseline)

    @property
    def is_known(self) -> np.ndarray:
        """A mask of the rows in a change whose former cells are known, and need not be guessed."""
        is_known = self.events.any(axis=1)
        for change, covered in self.repairs:
            if isinstance(change, Change) and self.baseline:
                profile = self.baseline.profiles[change.column]
                if profile.is_fixed and profile.key:
                    is_sure = self.baseline.is_well_known(profile.key, self.hashes[profile.key])
                    is_known &= ~covered | (is_sure & ~self.changed.get(profile.key, np.False_))
                elif change.factor == 1 or change.beyond:
                    is_known &= ~covered
        return is_known

    def repaired(self, positions: np.ndarray, rare_too: bool) -> Typed:
        """Some of the rows, with their changed cells as the history would have them."""
        rows = self.hashes.rows.take(positions)
        for repair, covered in self.repairs:
            assert self.baseline
            if isinstance(repair, Change):
                rows = repair.undone(rows, covered[positions], self.baseline)
            elif rare_too:
                rows = with_usual(rows, repair, covered[positions], self.baseline)
        return rows
