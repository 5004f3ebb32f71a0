"""Groups the marks of a batch into findings, so that each cause is put before a reviewer once."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from anollm_pipeline.findings.causes import FAR, NEAR
from anollm_pipeline.findings.cells import BLANK, count, hash_of, joined, quote
from anollm_pipeline.findings.changes.change import LEAST_ROWS
from anollm_pipeline.findings.changes.departures import Event
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.finding import NO_REASON, Finding
from anollm_pipeline.findings.marks import Marked
from anollm_pipeline.findings.priority import CERTAIN, merely_unusual, priority

_TRACES = 2  # spreads under the threshold, which the middle row of an ordinary batch is far below
_GROSS = 5  # spreads over the bar, which about one in 150 of the normal rows that pass it reach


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
    if (marks := marked.marks).empty:
        return
    marks = marks.assign(
        **{name: batch[name].loc[marks["row"]].to_numpy() for name in ("amount", "actor", "document", "key")}
    )
    changed, others = marks[marks["kind"] == "change"], marks[marks["kind"] != "change"]
    failed = marks[marks["kind"] == "check"]
    # The rows of a rare kind fail for what they are, and stay with those of their kind that only score high.
    is_flood = (failed.groupby("wide_cause").transform("size") >= LEAST_ROWS) & (failed["reach"] != FAR)
    floods = [each["row"].to_numpy() for _, each in failed[is_flood].groupby("wide_cause")]
    covered = [failed["row"][~is_flood]]  # rows that need no finding for their score
    for index, members in changed.groupby("event"):
        yield _change(events[index], members, len(marked.scores), typical, columns)
        floods.append(members["row"].to_numpy())
        if members["document"].nunique() == 1 and members["document"].iloc[0] != BLANK:
            covered.append(members["row"])
    others = others[(others["kind"] != "row") | ~others["row"].isin(np.concatenate(covered))]
    bars = np.full(len(marked.scores), threshold)
    for rows in floods:
        # If most of its rows are still odd, the cause has left its traces in their other cells.
        if (middle := np.median(marked.scores[rows])) > threshold - _TRACES * spread:
            scatter = max(spread, np.median(np.abs(marked.scores[rows] - middle)))
            bars[rows] = np.maximum(bars[rows], middle + 2 * _TRACES * scatter)

    excess = (marked.scores - bars)[others["row"]] / spread
    excess = np.fmax(excess, others["excess"].to_numpy())
    is_gross = others["unruled"] > bars[others["row"]] + _GROSS * spread
    others = others.assign(excess=excess * others["trust"], beyond_rules=is_gross)[excess > 0]
    others["priority"] = priority(others["excess"], others["amount"], typical)
    # From here on, the first of any rows is their worst.
    others = others.sort_values(["priority", "key"], ascending=[False, True], ignore_index=True)
    is_apart = (others["kind"] == "check") & others["row"].isin(failed["row"][is_flood])
    for _, part in others.groupby([others["kind"] == "rule", is_apart]):
        yield from _grouped(part.reset_index(drop=True), typical)


def _change(
    event: Event, members: pd.DataFrame, batch_rows: int, typical: float, columns: FindingColumns
) -> Finding:
    amount = members["amount"].sum(min_count=1)
    # Wrong numbers and lost cells put all their money at stake. A new name is more often news than a fault.
    is_fault = any(change.is_fault for change in event)
    stake = (
        members["amount"].abs().sum(min_count=1) if is_fault else merely_unusual(members["amount"].to_numpy())
    )
    reason = f"{'; '.join(change.reason for change in event)}, in {_extent(len(members), amount)}"
    rank = float(priority(CERTAIN if is_fault else 0, stake, typical))
    cause, rows = int(min(change.cause for change in event)), members["row"].to_numpy()
    finding = Finding("change", reason, rows, amount, rank, cause, cause, column=event[0].column)
    if not is_fault:
        return finding
    # Clearing a few blanks must not clear a column that goes all blank, so a fault's size is its share of the rows.
    share, cause = len(rows) / batch_rows, int(hash_of(f"fault {cause}"))
    explains = any(change.column in (columns.amount, *columns.parties) for change in event)
    return finding._replace(
        cause=cause, wide_cause=cause, size=share, low=0, high=NEAR * share, explains_schemes=explains
    )


def _grouped(marks: pd.DataFrame, typical: float) -> Iterator[Finding]:
    """The lines of a document go together, and follow the worst of them to any others with its cause."""
    documents = np.where(marks["document"] != BLANK, marks["document"], marks.index.to_numpy(np.uint64))
    if (marks["kind"] == "rule").any():  # two rules are two matters, even in one document
        documents = joined(documents, marks["wide_cause"])
    unit = pd.factorize(documents)[0]
    leaders = marks[~pd.Series(unit).duplicated()].reset_index(drop=True)
    is_many = leaders.groupby("wide_cause").transform("size") >= LEAST_ROWS
    # A few rows that fail a check in the very same words, such as by a blank, are one matter too.
    is_many |= (leaders["kind"] == "check") & leaders.duplicated(["wide_cause", "reason"], keep=False)
    is_kind = (leaders["reach"] == FAR) & (leaders["kind"] != "rule")  # a rare kind of row
    is_many |= is_kind & leaders.duplicated("wide_cause", keep=False)
    leaders["cause"] = leaders["cause"].mask(is_many, leaders["wide_cause"])
    # So are one actor's rows that are blamed on one value, such as a card that books to another cost centre.
    is_own = (
        ~is_many & (leaders["kind"] == "row") & (leaders["blamed"] != BLANK) & (leaders["actor"] != BLANK)
    )
    habits = leaders["cause"][is_own].groupby([leaders["actor"], leaders["blamed"]]).transform("first")
    leaders.loc[is_own, "cause"] = habits
    # A row far larger than the others of its cause stands apart from them.
    by_size = leaders.assign(size=leaders["size"].fillna(-1)).sort_values(["cause", "size"])
    before = by_size["size"].shift()
    steps = (by_size["size"] > by_size["reach"] * before.abs()) & (before != 0)
    steps &= ~is_many | (by_size["kind"] != "check") | is_kind
    group = (steps | ~by_size["cause"].duplicated()).cumsum().sort_index().to_numpy()

    marks = marks.assign(
        cause=leaders["cause"].to_numpy()[unit], group=group[unit], weight=marks["amount"].abs()
    )
    worst = marks.drop_duplicates("group").set_index("group").sort_index()
    groups = marks.groupby("group")
    amounts = groups["amount"].sum(min_count=1)
    # Rows that merely look odd are each as likely to be right, so only a document's or a failure's money adds up.
    is_odd = (marks["kind"] == "row") | ((marks["kind"] == "check") & (marks["reach"] == FAR))
    adds_up = np.where(is_odd, unit, -1 - marks["group"])
    stakes = marks["weight"].groupby(adds_up).transform("sum").where(marks["weight"].notna())
    ranks = pd.Series(priority(marks["excess"], stakes, typical)).groupby(marks["group"]).max()
    sizes = marks["size"].fillna(marks["weight"]).groupby(marks["group"])
    lows, highs = (
        (sizes.min() / worst["reach"]).mask(worst["kind"] == "rule", 0),
        sizes.max() * worst["reach"],
    )
    rows, worst["beyond_rules"] = marks["row"].to_numpy(), groups["beyond_rules"].any()
    figures = zip(worst.itertuples(), amounts, ranks, groups["size"].max(), lows, highs, strict=True)
    for first, amount, rank, size, low, high in figures:
        members = rows[groups.indices[first.Index]]
        reason = first.reason if pd.notna(first.reason) else NO_REASON
        if len(members) > 1:
            reason += f". It is the worst of {_extent(len(members), amount)}"
        yield Finding(
            first.kind, reason, members, amount, rank, first.cause, first.wide_cause, size, low, high
        )._replace(beyond_rules=first.beyond_rules)


def _extent(rows: int, amount: float) -> str:
    return count(rows, "row") + ("" if np.isnan(amount) else f" that come to {quote(round(amount, 2))}")
