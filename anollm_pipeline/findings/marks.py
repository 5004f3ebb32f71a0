"""What counts against single rows: their scores, failed checks, rules, and the changes that they are part of.

Rows are marked a chunk at a time, in any process. Marks are grouped into findings once the batch is whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.evidence.scored import Scored
from anollm_pipeline.findings.causes import Causes
from anollm_pipeline.findings.cells import BLANK, cells_of, hashed, joined, quote
from anollm_pipeline.findings.changes.departures import Departures
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.finding import Part
from anollm_pipeline.findings.priority import CERTAIN
from anollm_pipeline.findings.rules import Hits
from anollm_pipeline.profile.wording import quoted

MARK_TYPES = {
    "row": "int64",  # its position
    "kind": "str",
    "rule": "str",  # its name
    "faults": "uint64",  # for a check, a hash of the cells that fail and of what was expected
    "cause": "uint64",
    "wide_cause": "uint64",
    "size": "float64",  # the number that a verdict on its cause must be near, if any
    "reach": "float64",  # the factor by which it may differ
    "blamed": "uint64",  # a hash of the category that its reason starts with, and its value, if there is one
    "trust": "float64",  # the share of its excess that counts in its priority
    "excess": "float64",  # for a check or a rule, what it counts as in nats
    "unruled": "float64",  # if it meets a rule, its score apart from the cells that its rules read
    "event": "int64",  # for a change, which one
}
_UNKNOWN = dict.fromkeys(MARK_TYPES) | {
    "cause": 0,
    "wide_cause": 0,
    "faults": 0,
    "blamed": 0,
    "trust": 1,
    "event": -1,
}
_PART_TYPES = {"mark": "int64"} | dict.fromkeys(Part._fields, "str")
_NO_PARTS = pd.DataFrame(columns=list(_PART_TYPES)).astype(_PART_TYPES)


@dataclass(frozen=True)
class Marked:
    scores: np.ndarray  # of each row on its other cells, if it is part of a change or fails a check
    marks: pd.DataFrame  # as in MARK_TYPES
    parts: pd.DataFrame  # the fields of `Part`, in the order of their `mark`, which is a position in `marks`

    @property
    def ordinary_scores(self) -> np.ndarray:
        """Those that may bear on a threshold: of the rows that are in no change and fail no check."""
        return np.delete(self.scores, self.marks["row"].to_numpy()[self.is_of("change", "check")])

    def is_of(self, *kinds: str) -> np.ndarray:
        """A mask of the marks."""
        return np.isin(self.marks["kind"].to_numpy(), kinds)

    @classmethod
    def concat(cls, chunks: Sequence[Marked]) -> Marked:
        if len(chunks) == 1:
            return chunks[0]
        marks, parts, rows, before = [], [], 0, 0
        for chunk in chunks:
            marks.append(chunk.marks.assign(row=chunk.marks["row"] + rows))
            parts.append(chunk.parts.assign(mark=chunk.parts["mark"] + before))
            rows, before = rows + len(chunk.scores), before + len(chunk.marks)
        scores = np.concatenate([chunk.scores for chunk in chunks])
        return cls(scores, pd.concat(marks, ignore_index=True), pd.concat(parts, ignore_index=True))

    @classmethod
    def of_no_rows(cls) -> Marked:
        return cls(np.empty(0), pd.DataFrame(columns=list(MARK_TYPES)).astype(MARK_TYPES), _NO_PARTS)

    def within(self, start: int, end: int) -> Marked:
        """Of the rows from `start` up to `end`, numbered afresh."""
        kept = np.flatnonzero(self.marks["row"].between(start, end - 1))
        marks, parts = self.marks.take(kept), self.parts[self.parts["mark"].isin(kept)]
        return Marked(
            self.scores[start:end],
            marks.assign(row=marks["row"] - start).reset_index(drop=True),
            parts.assign(mark=np.searchsorted(kept, parts["mark"])).reset_index(drop=True),
        )


def mark_rows(
    rows: Typed,
    scored: Scored,
    score: Callable[[Typed], Scored],
    threshold: float,
    columns: FindingColumns,
    categories: list[str],
    departures: Departures,
    hits: Sequence[Hits],
) -> Marked:
    """`threshold` is the lowest that the batch may get. `score` judges rows as it judged these."""
    # First each row is judged as if there had been no change. Then a suspect is judged without its rare values.
    in_change, is_known = departures.events.any(axis=1), departures.is_known
    again = np.flatnonzero(is_known | (in_change & _is_suspect(scored, threshold)))
    if len(again):
        second = score(departures.repaired(again, rare_too=False))
        scored = _judged_again(scored, second, again, departures.changed, is_known, rows, categories)
    rest, again = scored, np.flatnonzero(_is_suspect(scored, threshold) & (departures.novelty != BLANK))
    if len(again):
        second = score(departures.repaired(again, rare_too=True))
        rest = _judged_again(
            scored, second, again, departures.columns, np.zeros(len(rows), bool), rows, categories
        )
        # The guess may itself be at odds with its row, which is then no odder than its other cells were.
        own = scored.reasons[
            _is_put_back(departures.columns, scored.reasons) & scored.reasons["row"].isin(again)
        ]
        others = scored.scores - np.bincount(own["row"], own["contribution"], len(rows))
        rest = replace(rest, scores=np.minimum(rest.scores, others))

    causes = Causes(rows, columns, categories, departures, rest.scores > threshold)
    scores, failures, parts = scored.scores, scored.failures, scored.reasons
    scores, others = _without_failures(scores, rest.reasons, failures)
    odd, unruled = np.flatnonzero(scores > threshold), _without_ruled(rest, failures, hits)
    has_failed, made = np.isin(np.arange(len(rows)), failures["row"]), []
    for each in (each for each in hits if len(each.rows)):
        met, read = causes.of_rule(*each)
        made.append((_marks("rule", met, excess=CERTAIN), read))
    if len(odd):
        parts_of_odd, others = (each[(scores > threshold)[each["row"]]] for each in (parts, others))
        # When a row has failed a check too, its own finding tells of its next cell.
        own = [
            parts_of_odd[~has_failed[parts_of_odd["row"]]],
            others[has_failed[others["row"]]].assign(clause=None),
        ]
        said = causes.with_exceptions(odd, _said(_by_row(*own), categories))
        made.append((_marks("row", causes.of_odd_rows(odd, others), unruled=unruled[odd]), [said]))
    if len(failures):
        # A check that adds to no score, such as of a new value, is as often news as a fault.
        is_sure = failures.groupby("row")["adds_to_score"].any()
        cells = joined(*(hashed(failures[name]) for name in ("column_name", "value", "expected")))
        failed = causes.of_failures(failures).assign(
            excess=np.where(is_sure, CERTAIN, 1),
            unruled=unruled[is_sure.index],
            faults=pd.Series(cells).groupby(failures["row"].to_numpy()).sum().to_numpy(),
        )
        said = causes.with_exceptions(
            is_sure.index.to_numpy(), _said(parts[has_failed[parts["row"]]], categories)
        )
        made.append((_marks("check", failed), [said]))
    if in_change.any() or not made:
        changed, event = np.nonzero(departures.events)
        made.append((_marks("change", pd.DataFrame({"row": changed, "event": event})), []))
    return _together(scores, made)


def _is_suspect(scored: Scored, threshold: float) -> np.ndarray:
    return (scored.scores > threshold) | np.isin(np.arange(len(scored.scores)), scored.failures["row"])


def _by_row(*lines: pd.DataFrame) -> pd.DataFrame:
    filled = [each for each in lines if len(each)]
    if len(filled) < 2:
        return (filled or lines)[0].reset_index(drop=True)
    return pd.concat(filled).sort_values("row", kind="stable", ignore_index=True)


def _together(scores: np.ndarray, made: list[tuple[pd.DataFrame, list[pd.DataFrame]]]) -> Marked:
    """Each set of marks is in the order of its rows, and comes with its rows' parts."""
    numbered, before = [], 0
    for marks, parts in made:
        numbered += [each.assign(mark=before + np.searchsorted(marks["row"], each["row"])) for each in parts]
        before += len(marks)
    every = _NO_PARTS
    if numbered:
        every = pd.concat(numbered, ignore_index=True).reindex(columns=list(_PART_TYPES)).astype(_PART_TYPES)
        every = every.sort_values("mark", kind="stable", ignore_index=True)
    return Marked(scores, pd.concat([marks for marks, _ in made], ignore_index=True), every)


def _marks(kind: str, known: pd.DataFrame, **more: object) -> pd.DataFrame:
    given = _UNKNOWN | dict(known.reset_index(drop=True).items()) | more | {"kind": kind}
    index = pd.RangeIndex(len(known))
    return pd.DataFrame({name: pd.Series(given[name], index, dtype) for name, dtype in MARK_TYPES.items()})


def _without_failures(
    scores: np.ndarray, parts: pd.DataFrame, failures: pd.DataFrame
) -> tuple[np.ndarray, pd.DataFrame]:
    """The scores and the reasons' parts apart from failed cells.

    When a whole batch fails one check, its rows must still be judged on their other cells.
    """
    if failures.empty:
        return scores, parts
    near = parts["row"].isin(failures["row"]).to_numpy()
    has_failed = near.copy()
    has_failed[near] = _is_among(parts[near], failures, ["row", "column_name"])
    scores = scores - np.bincount(parts["row"], parts["contribution"] * has_failed, len(scores))
    return scores, parts[~has_failed]


def _without_ruled(scored: Scored, failures: pd.DataFrame, hits: Sequence[Hits]) -> np.ndarray:
    """The score of each row that meets a rule, apart from the cells that its rules read. NaN for other rows.

    It is infinite if another cell surely fails a check.
    """
    scores = np.full(len(scored.scores), np.nan)
    if not any(len(each.rows) for each in hits):
        return scores

    def is_read(cells: pd.DataFrame) -> np.ndarray:
        read = [cells["row"].isin(each.rows) & cells["column_name"].isin(each.columns) for each in hits]
        return np.any(read, axis=0)

    parts, met = scored.reasons[is_read(scored.reasons)], np.concatenate([each.rows for each in hits])
    rest = scored.scores - np.bincount(parts["row"], parts["contribution"], len(scores))
    rest[failures["row"][failures["adds_to_score"] & ~is_read(failures)]] = np.inf
    scores[met] = rest[met]
    return scores


def _said(parts: pd.DataFrame, categories: list[str]) -> pd.DataFrame:
    """The parts that have a clause. Of a row with none, the first gets a plain one."""
    is_said = parts["clause"].notna()
    top = parts[~parts["row"].isin(parts["row"][is_said])].drop_duplicates("row")
    return _by_row(parts[is_said], top.assign(clause=_plain(top, categories)) if len(top) else top)


def _plain(parts: pd.DataFrame, categories: list[str]) -> pd.Series:
    """Clauses that quote no other cell of the row."""
    value, expected = (
        parts[n].mask(parts["column_name"].isin(categories), quoted(parts[n])) for n in ("value", "expected")
    )
    remark = (" (expected " + expected + ")").fillna(" (unusual for its row)")
    return parts["column_name"] + " is " + value.fillna("missing") + remark


def _is_put_back(
    put_back: dict[str, np.ndarray], cells: pd.DataFrame, named_in: str = "column_name"
) -> np.ndarray:
    found = np.zeros(len(cells), bool)
    for column, chosen in put_back.items():
        found |= (cells[named_in] == column).to_numpy() & chosen[cells["row"]]
    return found


def _judged_again(
    scored: Scored,
    second: Scored,
    again: np.ndarray,
    put_back: dict[str, np.ndarray],
    is_known: np.ndarray,
    rows: Typed,
    categories: list[str],
) -> Scored:
    """What is left against each row, given the `second` judgement of those at `again` with some cells `put_back`.

    Where the former cells are known, the second judgement stands. Where they are guessed, what is held against
    them is dropped, and the guess can only clear a row.
    """

    is_put_back = partial(_is_put_back, put_back)

    def of_others(lines: pd.DataFrame) -> pd.DataFrame:
        return lines[~lines["row"].isin(again)]

    parts, failures = (each.assign(row=again[each["row"]]) for each in (second.reasons, second.failures))
    guessed = np.bincount(parts["row"], parts["contribution"] * is_put_back(parts), len(rows))
    scores = scored.scores.copy()
    scores[again] = np.where(
        is_known[again], second.scores, np.minimum(scores[again], second.scores - guessed[again])
    )

    cell = ["row", "column_name", "check"]
    failed_before = _is_among(failures, scored.failures, cell)
    failures = failures[~is_put_back(failures) & (failed_before | is_known[failures["row"]])]
    # No reason may quote a cell that was put back, since the row does not hold it.
    may_quote = is_put_back(parts, "given") | _is_among(parts, failures, cell[:2])
    may_quote &= parts["clause"].notna().to_numpy() & ~_is_among(parts, scored.reasons, ["row", "clause"])
    parts = parts.assign(clause=parts["clause"].mask(may_quote, _plain(parts, categories)))
    is_top_number = (parts["rank"] == 1) & ~parts["column_name"].isin(categories)
    own = parts[is_put_back(parts) & is_known[parts["row"]] & is_top_number]
    still_odd = [_as_held(lines, cells_of(rows, column)) for column, lines in own.groupby("column_name")]
    parts = _by_row(of_others(scored.reasons), *still_odd, parts[~is_put_back(parts)])
    return Scored(scores, _by_row(of_others(scored.failures), failures), scored.sentences, parts)


def _is_among(lines: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return pd.MultiIndex.from_frame(lines[columns]).isin(pd.MultiIndex.from_frame(others[columns]))


def _as_held(parts: pd.DataFrame, cells: pd.Series) -> pd.DataFrame:
    """Parts on a changed number that is odd even so, with the cell that the row holds."""
    value = cells.iloc[parts["row"]].map(quote).astype("str").set_axis(parts.index)
    clause = parts["column_name"] + " is " + value + " (unusual even for the change)"
    return parts.assign(value=value, expected=None, clause=clause)
