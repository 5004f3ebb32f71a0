"""A finding's sentences, from its subject, its parts and its figures. Nothing reads them back."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from anollm_pipeline.findings.cells import count, quote

if TYPE_CHECKING:
    from anollm_pipeline.findings.finding import Part

type Figures = Mapping[str, Any]

NO_REASON = "The row is unlike the normal rows"  # for a detector that gives no reasons
_LISTED_ROWS = 5  # that differ


def subject(cells: Iterable[tuple[str, Any]]) -> str | None:
    """Such as `card "0478" with merchant "homebase"`."""
    return " with ".join(_named(*each) for each in cells) or None


def reason(kind: str, subject: str | None, parts: Sequence[Part], figures: Figures) -> str:
    return _WORDS[kind].reason(subject, parts, figures)


def likeness(kind: str, subject: str | None, parts: Sequence[Part], figures: Figures) -> str:
    """The later findings that have its cause, as in "It also covers later ..."."""
    return _WORDS[kind].likeness(subject, " and ".join(part.column_name for part in parts), figures)


def _named(column: str, cell: Any) -> str:
    return f"{column} {f'{cell:.15g}' if isinstance(cell, float) and pd.notna(cell) else quote(cell)}"


def _money(amount: float) -> str:
    return quote(round(float(amount), 2))


def _extent(figures: Figures) -> str:
    amount = figures["amount"]
    return count(figures["rows"], "row") + ("" if amount is None else f" that come to {_money(amount)}")


def _worst_of(figures: Figures) -> str:
    return f". It is the worst of {_extent(figures)}" if figures["rows"] > 1 else ""


def _of_cells(subject: str | None, parts: Sequence[Part], figures: Figures) -> str:
    return ("; ".join(filter(None, (part.clause for part in parts))) or NO_REASON) + _worst_of(figures)


def _of_rule(subject: str | None, parts: Sequence[Part], figures: Figures) -> str:
    cells = ", ".join(filter(None, (part.clause for part in parts)))
    return f"meets the rule {quote(figures['rule'])}{': ' * bool(cells)}{cells}{_worst_of(figures)}"


def _of_change(subject: str | None, parts: Sequence[Part], figures: Figures) -> str:
    return f"{'; '.join(map(_change, figures['changes']))}, in {_extent(figures)}"


def _change(change: Figures) -> str:
    column, scope, value = change["column"], change.get("scope"), quote(change.get("value"))
    was = f" (it was {'mostly ' * change['mostly']}{quote(change['was'])})" if "was" in change else ""
    match change["way"]:
        case "surge" if share := change["share"]:
            return (
                f"{column} is {value}, which {share:.{1 if share >= 0.001 else 3}%} of the history has{was}"
            )
        case "surge":
            return f"{column} is {value}, which the history never has{was}"
        case "renaming":
            return (
                f"{column} has {count(change['values'], 'value')} that the history never has, such as {value}"
            )
        case "move":
            several = f"{count(change['values'], 'value')} of {scope}"
            who = several if change["values"] > 1 else f"{scope} {quote(change['within'])}"
            return f"{column} is now {value} for {who}{was}"
    factor, where = change["factor"], f" where {scope} is {quote(change['within'])}" if scope else ""
    if factor < 0:
        return f"{column} has the opposite sign to the history's{where}"
    times = f"{factor:,.0f} times" if factor > 1 else f"1/{1 / factor:,.0f} of"
    return f"{column} is about {times} its usual size{where}"


def _of_scheme(subject: str | None, parts: Sequence[Part], figures: Figures) -> str:
    said = ": ".join(filter(None, [subject, _scheme(figures), _payments(figures)]))
    if figures["cases"] == 1:
        return said
    whose = f" with this {' and '.join(figures['partners'])}" if figures["partners"] else ""
    total = "" if figures["amount"] is None else f", which come to {_money(figures['amount'])}"
    return f"{said}. It is the worst of {figures['cases']:,} such cases{whose}{total}"


def _scheme(figures: Figures) -> str:
    rows, value, usual = count(figures["rows"], "row"), figures.get("value", 0), figures.get("usual", 0)
    within = f"within {figures.get('days')} days, where about"
    match figures["way"]:
        case "repeat":
            return f"{rows} with {figures['likeness']}"
        case "flood":
            when = " to ".join(dict.fromkeys([figures["first"], figures["last"]]))
            return f"{rows} of {when} repeat others, far more than is usual"
        case "split":
            return f"{rows}, each under {figures['limit']:,.10g}, come to {_money(value)}"
        case "rows":
            return f"{count(value, 'row')} {within} {usual:,.0f} is usual"
        case "partners":
            return f"{value:,.0f} new values of {figures['of']} {within} {usual:,.1f} is usual"
        case "total":
            return f"a total of {_money(value)} {within} {usual:,.0f} is usual"
    return f"active after {count(value, 'day')} of silence, where {count(usual, 'day')} is usual"


def _payments(figures: Figures) -> str:
    """Such as `"A-17" for 480.00 on 2026-03-02, "A-19" for 475.00 on 2026-03-02 and 4 other rows`."""
    listed = Counter[str]()
    for name in map(_payment, figures["payments"]):
        if len(listed) == _LISTED_ROWS and name not in listed:
            break
        listed[name] += 1
    names = [name + {1: "", 2: " twice"}.get(times, f" {times} times") for name, times in listed.items()]
    if others := figures["rows"] - listed.total():
        names.append(count(others, "other row"))
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _payment(payment: Figures) -> str:
    amount = "" if payment["amount"] is None else quote(payment["amount"])
    what = " for ".join(filter(None, [" ".join(map(quote, payment["names"])), amount])) or "a row"
    others = [_named(*each) for each in payment["parties"].items()]
    others += [f"another {column}" for column in payment["unnamed"]]
    return f"{what} on {payment['day']}" + (f" ({', '.join(others)})" if others else "")


def _like_cells(failing: str) -> Callable[[str | None, str, Figures], str]:
    def like(subject: str | None, columns: str, figures: Figures) -> str:
        if figures.get("is_rare"):
            return "rows with the same rare value"
        return f"rows that {failing} in {columns}" if columns else "odd rows of the same categories"

    return like


class _Words(NamedTuple):
    reason: Callable[[str | None, Sequence[Part], Figures], str]
    likeness: Callable[[str | None, str, Figures], str]  # of the subject, the parts' columns and the figures


_WORDS = {
    "row": _Words(_of_cells, _like_cells("are odd in the same way")),
    "check": _Words(_of_cells, _like_cells("fail the same check")),
    "rule": _Words(
        _of_rule, lambda _, __, figures: f"rows that meet the rule {quote(figures['rule'])} alike"
    ),
    "change": _Words(_of_change, lambda _, columns, __: f"rows with the same change of {columns}"),
    "duplicate": _Words(
        _of_scheme, lambda subject, *_: "duplicates" if subject else "repeats of the same day"
    ),
    "split": _Words(_of_scheme, lambda *_: "split payments"),
    "burst": _Words(_of_scheme, lambda subject, *_: f"bursts of the same sort by {subject}"),
}
