"""What counts against single rows: their scores, failed checks, rules, and the changes that they are part of.

Rows are marked a chunk at a time, in any process. Marks are grouped into findings once the batch is whole.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.evidence.scored import Scored
from anollm_pipeline.findings.causes import Causes
from anollm_pipeline.findings.cells import BLANK
from anollm_pipeline.findings.changes.departures import Departures
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.priority import CERTAIN
from anollm_pipeline.findings.rules import Hits
from anollm_pipeline.profile.wording import quoted

MARK_TYPES = {
    "row": "int64",  # its position
    "kind": "str",
    "reason": "str",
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
    "blamed": 0,
    "trust": 1,
    "event": -1,
}


@dataclass(frozen=True)
class Marked:
    scores: np.ndarray  # of each row on its other cells, if it is part of a change or fails a check
    marks: pd.DataFrame  # as in MARK_TYPES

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
        starts = np.cumsum([0, *(len(chunk.scores) for chunk in chunks[:-1])])
        marks = [c.marks.assign(row=c.marks["row"] + start) for c, start in zip(chunks, starts, strict=True)]
        return cls(np.concatenate([chunk.scores for chunk in chunks]), pd.concat(marks, ignore_index=True))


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
    in_change = departures.events.sum(axis=1) > 0
    is_suspect = (scored.scores > threshold) | np.isin(np.arange(len(rows)), scored.failures["row"])
    again = np.flatnonzero(is_suspect & (in_change | (departures.novelty != BLANK)))
    rest = _without_departures(scored, departures, again, score, categories)

    causes = Causes(rows, columns, categories, departures, rest.scores > threshold)
    scores = np.where(in_change, rest.scores, scored.scores)
    sentences = scored.sentences.mask(in_change, rest.sentences)
    own = scored.failures[~in_change[scored.failures["row"]]]
    failures = pd.concat([own, rest.failures[in_change[rest.failures["row"]]]])
    failures = failures.sort_values("row", kind="stable", ignore_index=True)
    scores, others, apart = _without_failures(scores, rest.reasons, failures, categories)
    odd, unruled = np.flatnonzero(scores > threshold), _without_ruled(rest, failures, hits)
    marks = [_marks("rule", causes.of_rule(*each), excess=CERTAIN) for each in hits if len(each.rows)]
    if len(odd):
        reasons = causes.with_exceptions(odd, apart.reindex(odd).fillna(sentences))
        parts = others[(scores > threshold)[others["row"]]]
        marks.append(
            _marks("row", causes.of_odd_rows(odd, parts), reason=reasons.array, unruled=unruled[odd])
        )
    if len(failures):
        # A check that adds to no score, such as of a new value, is as often news as a fault.
        is_sure = failures.groupby("row")["adds_to_score"].any()
        reasons = causes.with_exceptions(is_sure.index.to_numpy(), sentences.iloc[is_sure.index])
        excess = np.where(is_sure, CERTAIN, 1)
        failed = causes.of_failures(failures).assign(excess=excess, unruled=unruled[is_sure.index])
        marks.append(_marks("check", failed, reason=reasons.array))
    if in_change.any() or not marks:
        changed, event = np.nonzero(departures.events)
        marks.append(_marks("change", pd.DataFrame({"row": changed, "event": event})))
    return Marked(scores, pd.concat(marks, ignore_index=True))


def _marks(kind: str, known: pd.DataFrame, **more: object) -> pd.DataFrame:
    given = _UNKNOWN | dict(known.reset_index(drop=True).items()) | more | {"kind": kind}
    index = pd.RangeIndex(len(known))
    return pd.DataFrame({name: pd.Series(given[name], index, dtype) for name, dtype in MARK_TYPES.items()})


def _without_failures(
    scores: np.ndarray, parts: pd.DataFrame, failures: pd.DataFrame, categories: list[str]
) -> tuple[np.ndarray, pd.DataFrame, pd.Series]:
    """The scores and the reasons' parts apart from failed cells, and a sentence for each failed row's next cell.

    When a whole batch fails one check, its rows must still be judged on their other cells.
    """
    if failures.empty:
        return scores, parts, pd.Series(dtype="str")
    cell, near = ["row", "column_name"], parts["row"].isin(failures["row"]).to_numpy()
    has_failed = near.copy()
    has_failed[near] = pd.MultiIndex.from_frame(parts[near][cell]).isin(
        pd.MultiIndex.from_frame(failures[cell])
    )
    others = parts[~has_failed]
    scores = scores - np.bincount(parts["row"], parts["contribution"] * has_failed, len(scores))
    return scores, others, _of_top_part(parts[near & ~has_failed], categories)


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


def _of_top_part(parts: pd.DataFrame, categories: list[str]) -> pd.Series:
    """By row, a sentence on the first of its parts."""
    top = parts.drop_duplicates("row").set_index("row")
    value, expected = (
        top[n].mask(top["column_name"].isin(categories), quoted(top[n])) for n in ("value", "expected")
    )
    remark = (" (expected " + expected + ")").fillna(" (unusual for its row)")
    return top["column_name"] + " is " + value.fillna("missing") + remark


def _without_departures(
    scored: Scored,
    departures: Departures,
    again: np.ndarray,
    score: Callable[[Typed], Scored],
    categories: list[str],
) -> Scored:
    """What is left against each row, once the rows at `again` are judged with their departing cells put back."""
    if not len(again):
        return scored
    second = score(departures.repaired(again))

    def departs(cells: pd.DataFrame) -> np.ndarray:
        found = np.zeros(len(cells), bool)
        for column, rows in departures.columns.items():
            found |= (cells["column_name"] == column).to_numpy() & rows[cells["row"]]
        return found

    parts, failures = (each.assign(row=again[each["row"]]) for each in (second.reasons, second.failures))
    # The value that was put back is only a guess, so what is held against it is dropped.
    guessed = np.bincount(parts["row"], parts["contribution"] * departs(parts), len(scored.scores))
    scores, sentences = scored.scores.copy(), scored.sentences.copy()
    scores[again] = np.minimum(scores[again], second.scores - guessed[again])
    # Nor may a reason quote it, since the row does not hold it.
    said, quotes_guess = second.sentences.set_axis(again), np.zeros(len(again), bool)
    for column, rows in departures.columns.items():
        quotes_guess |= rows[again] & said.str.contains(rf"{re.escape(column)} (?:is |\")").to_numpy()
    plain = _of_top_part(parts[~departs(parts)], categories).reindex(again).fillna(sentences)
    sentences.iloc[again] = said.mask(quotes_guess, plain).array
    still = scored.failures.merge(failures[["row", "check"]].drop_duplicates())
    kept = scored.reasons[~scored.reasons["row"].isin(again)]
    return Scored(scores, still[~departs(still)], sentences, pd.concat([kept, parts[~departs(parts)]]))
