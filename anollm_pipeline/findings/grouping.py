"""Groups the marks of a batch into findings, so that each cause is put before a reviewer once."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from anollm_pipeline.findings import wording
from anollm_pipeline.findings.arrays import groups_of, is_first, numbered, run_starts, sum_by
from anollm_pipeline.findings.causes import FAR, NEAR
from anollm_pipeline.findings.cells import BLANK, hash_of, joined, plain
from anollm_pipeline.findings.changes.change import LEAST_ROWS
from anollm_pipeline.findings.changes.departures import Event
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.entries import pairs_of, party_cells
from anollm_pipeline.findings.finding import Finding, Part, Rows, total
from anollm_pipeline.findings.marks import Marked
from anollm_pipeline.findings.priority import CERTAIN, merely_unusual, priority

_TRACES = 2  # spreads under the threshold, which the middle row of an ordinary batch is far below
_GROSS = 5  # spreads over the bar, which about one in 150 of the normal rows that pass it reach


class _Marks(NamedTuple):
    """Marks as in MARK_TYPES, with their rows' entries. In arrays, since most batches have only a few."""

    row: np.ndarray
    kind: np.ndarray
    rule: np.ndarray
    faults: np.ndarray
    cause: np.ndarray
    wide_cause: np.ndarray
    size: np.ndarray
    reach: np.ndarray
    blamed: np.ndarray
    trust: np.ndarray
    excess: np.ndarray
    unruled: np.ndarray
    event: np.ndarray
    amount: np.ndarray
    actor: np.ndarray
    document: np.ndarray
    key: np.ndarray
    pair: np.ndarray
    place: np.ndarray  # among the batch's marks

    @classmethod
    def of(cls, marks: pd.DataFrame, batch: pd.DataFrame) -> Self:
        entries = batch[["amount", "actor", "partner", "document", "key"]].loc[marks["row"]]
        columns = dict(entries.items()) | dict(marks.items())
        columns |= {"pair": pairs_of(entries), "place": np.arange(len(marks))}
        return cls(*(np.asarray(columns[name]) for name in cls._fields))

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(*(values[chosen] for values in self))

    def rows(self, columns: FindingColumns, are_of_parties: bool) -> Rows:
        amounts = self.amount
        if columns.per_document:
            lines = sum_by(self.document, np.ones(len(amounts)))
            amounts = amounts / np.where(self.document == BLANK, 1, lines)
        return Rows(self.row, amounts, self.pair if are_of_parties and columns.parties else None, self.place)


class _Leads:
    """What a finding says of its lead row."""

    def __init__(self, marked: Marked, batch: pd.DataFrame, columns: FindingColumns) -> None:
        self.columns, self._index, self._marks = columns, batch.index, marked.parts["mark"].to_numpy()
        self._parts = pa.Table.from_pandas(marked.parts[list(Part._fields)], preserve_index=False, nthreads=1)
        self._parties = dict(zip(columns.parties, (cells.array for cells in party_cells(batch)), strict=True))

    def parts(self, mark: int) -> tuple[Part, ...]:
        start, end = np.searchsorted(self._marks, [mark, mark + 1])
        return tuple(Part(**part) for part in self._parts[start:end].to_pylist())

    def parties(self, row: int) -> str | None:
        place = self._index.get_loc(row)
        return wording.subject((name, plain(cells[place])) for name, cells in self._parties.items())


def group_marks(
    marked: Marked,
    batch: pd.DataFrame,
    events: list[Event],
    threshold: float,
    spread: float,
    typical: float,
    columns: FindingColumns,
) -> Iterator[Finding]:
    """`batch` has the entry of each marked row. `typical` is the history's typical amount."""
    if marked.marks.empty:
        return
    marks = _Marks.of(marked.marks, batch)
    is_change, is_check = marks.kind == "change", marks.kind == "check"
    # The rows of a rare kind fail for what they are, and stay with those of their kind that only score high.
    is_flood = is_check & (sum_by(marks.wide_cause, is_check) >= LEAST_ROWS) & (marks.reach != FAR)
    floods = [marks.row[is_flood][each] for each in groups_of(marks.wide_cause[is_flood])]
    for index in np.unique(marks.event[is_change]):
        members = marks.take(is_change & (marks.event == index))
        members = members.take(np.lexsort((members.key, -np.nan_to_num(np.abs(members.amount)))))
        yield _change(events[index], members, len(marked.scores), typical, columns)
        floods.append(members.row)
    bars = np.full(len(marked.scores), threshold)
    for rows in floods:
        # If most of its rows are still odd, the cause has left its traces in their other cells.
        if (middle := np.median(marked.scores[rows])) > threshold - _TRACES * spread:
            scatter = max(spread, np.median(np.abs(marked.scores[rows] - middle)))
            bars[rows] = np.maximum(bars[rows], middle + 2 * _TRACES * scatter)

    excess = np.fmax((marked.scores - bars)[marks.row] / spread, marks.excess)
    # A failed cell makes the others of its row look odd, and the check's own reason tells of any that is so by itself.
    is_covered = (marks.kind == "row") & np.isin(marks.row, marks.row[is_check & ~is_flood])
    is_gross = marks.unruled > bars[marks.row] + _GROSS * spread
    marks = marks._replace(excess=excess * marks.trust)
    # From here on, the first of any rows is their worst.
    order = np.lexsort((marks.key, -priority(marks.excess, marks.amount, typical)))
    order = order[(~is_change & ~is_covered & (excess > 0))[order]]
    part = np.select([marks.kind == "rule", is_flood], [2, 1])[order]
    leads = _Leads(marked, batch, columns)
    for chosen in (order[part == each] for each in np.unique(part)):
        yield from _grouped(marks.take(chosen), is_gross[chosen], typical, leads)


def _change(
    event: Event, members: _Marks, batch_rows: int, typical: float, columns: FindingColumns
) -> Finding:
    rows = members.rows(columns, are_of_parties=False)
    # Wrong numbers and lost cells put all their money at stake. A new name is more often news than a fault.
    is_fault, amount = any(change.is_fault for change in event), total(rows.amounts)
    stake = total(np.abs(rows.amounts)) if is_fault else merely_unusual(rows.amounts)
    changes = [{"column": change.column, **change.figures} for change in event]
    figures = {"changes": changes, "rows": len(members.row), "amount": plain(amount)}
    parts = tuple(
        Part(each["column"], _text(each.get("value")), _text(each.get("was")), each.get("scope"), each["way"])
        for each in changes
    )
    rank, first = float(priority(CERTAIN if is_fault else 0, stake, typical)), event[0]
    subject = wording.subject([(first.column, first.figures["value"])]) if first.value else first.column
    cause, explains = int(min(change.cause for change in event)), set[str]()
    if members.document[0] != BLANK and (members.document == members.document[0]).all():
        explains |= {"row"}
    if is_fault and any(change.column in (columns.amount, *columns.parties) for change in event):
        explains |= {"split", "burst"}
    finding = Finding("change", subject, parts, figures, rows, amount, rank, cause, cause, explains=explains)
    if not is_fault:
        return finding
    # Clearing a few blanks must not clear a column that goes all blank, so a fault's size is its share of the rows.
    share, cause = len(members.row) / batch_rows, int(hash_of(f"fault {cause}"))
    return replace(finding, cause=cause, wide_cause=cause, size=share, low=0, high=NEAR * share)


def _text(cell: object) -> str | None:
    return None if cell is None else str(cell)


def _grouped(marks: _Marks, is_gross: np.ndarray, typical: float, leads: _Leads) -> Iterator[Finding]:
    """The lines of a document go together, and follow the worst of them to any others with its cause."""
    documents = np.where(marks.document != BLANK, marks.document, np.arange(len(marks.row), dtype=np.uint64))
    if (marks.kind == "rule").any():  # two rules are two matters, even in one document
        documents = joined(documents, marks.wide_cause)
    unit = numbered(documents)
    cause, group = (each[unit] for each in _matters(marks.take(is_first(unit))))

    # Rows that merely look odd are each as likely to be right, so only a document's or a failure's money adds up.
    is_odd = (marks.kind == "row") | ((marks.kind == "check") & (marks.reach == FAR))
    weights, shares = np.abs(marks.amount), np.abs(marks.rows(leads.columns, False).amounts)
    stakes = sum_by(np.where(is_odd, unit, -1 - group), np.nan_to_num(shares))
    ranks = priority(marks.excess, np.where(np.isnan(weights), np.nan, stakes), typical)
    sizes = np.where(np.isnan(marks.size), weights, marks.size)
    for members in groups_of(group):
        worst = members[0]
        kind, reach, parts = marks.kind[worst], marks.reach[worst], leads.parts(marks.place[worst])
        # A rare value, or a check that several rows fail, is a matter of its column and not of those rows' parties.
        is_rare = bool(reach == FAR and kind != "rule")
        is_of_column = is_rare or (kind == "check" and cause[worst] == marks.wide_cause[worst])
        rows = marks.take(members).rows(leads.columns, are_of_parties=not is_of_column)
        amount, rule = total(rows.amounts), marks.rule[worst] if kind == "rule" else None
        figures = {"rows": len(members), "amount": plain(amount)}
        figures |= {"rule": rule} if rule else {"is_rare": is_rare}
        what = wording.subject([("rule", rule)]) if rule else parts[0].column_name if parts else None
        yield Finding(
            kind,
            what if rows.parties is None else leads.parties(marks.row[worst]),
            parts,
            figures,
            rows,
            amount,
            ranks[members].max(),
            int(cause[worst]),
            int(marks.wide_cause[worst]),
            size=np.fmax.reduce(marks.size[members]),
            low=0 if kind == "rule" else np.fmin.reduce(sizes[members]) / reach,
            high=np.fmax.reduce(sizes[members]) * reach,
            beyond_rules=bool(is_gross[members].any()),
        )


def _matters(leaders: _Marks) -> tuple[np.ndarray, np.ndarray]:
    """For the worst line of each document: its cause, and a number that it shares with the rest of its finding."""

    def alike(keys: np.ndarray) -> np.ndarray:
        return sum_by(keys, np.ones(len(keys)))

    is_check, with_cause = leaders.kind == "check", alike(leaders.wide_cause)
    is_kind = (leaders.reach == FAR) & (leaders.kind != "rule")  # a rare kind of row
    is_many = (with_cause >= LEAST_ROWS) | (is_kind & (with_cause > 1))
    # A few rows that fail a check with the very same cells, such as by a blank, are one matter too.
    is_many |= is_check & (alike(joined(leaders.wide_cause, leaders.faults)) > 1)
    cause = np.where(is_many, leaders.wide_cause, leaders.cause)
    # So are one actor's rows that are blamed on one value, such as a card that books to another cost centre.
    is_own = ~is_many & (leaders.kind == "row") & (leaders.blamed != BLANK) & (leaders.actor != BLANK)
    habit = numbered(joined(leaders.actor, leaders.blamed)[is_own])
    cause[is_own] = cause[is_own][is_first(habit)][habit]
    # A row far larger than the others of its cause stands apart from them.
    size = np.where(np.isnan(leaders.size), -1, leaders.size)
    order = np.lexsort((size, cause))
    before = np.append(np.nan, size[order][:-1])
    steps = (size[order] > leaders.reach[order] * np.abs(before)) & (before != 0)
    steps &= (~is_many | ~is_check | is_kind)[order]
    return cause, np.cumsum(steps | run_starts(cause[order]))[np.argsort(order)]
