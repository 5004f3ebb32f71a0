"""A balance that follows from the row before: the one before it, plus or minus the row's amounts.

Rows are linked by their figures, a row's opening balance being another's closing one. So their order does not
matter, beyond telling which row is an account's first.
"""

from collections.abc import Iterator, Mapping
from itertools import permutations, product
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.checks.check import (
    MIN_SUPPORT,
    RELATION_EXCEPTIONS,
    BatchCheck,
    Failure,
    NormalRows,
)
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells, evenly_spaced
from anollm_pipeline.settings import Role

_ROWS = 20_000  # the last of the history
_PROBES = 16
_LINKED_PROBES, _MOST_LINKS = 128, 20  # rows on which all accounts are tried at once, and the links of each
_PROBE_ERROR = 0.2  # over four standard errors of a share of those rows
_MOST_PAIRED = 16  # columns, for trying one in and one out
_FEW_BREAKS = 25  # with more, and over a tenth of the rows, they are some rows of a ledger and not all
_MOST_BREAKS = 1000  # whose successors are looked for


class Balance(BatchCheck, frozen=True):
    adds_to_score: ClassVar[bool] = False

    kind: Literal["balance"] = "balance"
    column: str
    moves: dict[str, int]  # the columns that are added (1) or taken off (-1)
    either_way: bool = False  # the amounts carry no sign
    step: float
    account: str | None = None
    time: str | None = None
    newest_first: bool = False
    tested: bool = True  # false for an opening balance, whose closing one is tested

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        yield from find_balances(history.cells, history.roles)  # type: ignore[misc]

    @property
    def reads(self) -> list[str]:
        return [name for name in (self.column, self.account, self.time, *self.moves) if name]

    def test(self, rows: Cells) -> Iterator[Failure]:
        if not self.tested or (self.account and self.account not in rows):
            return
        closing, move, accounts = self._figures(rows)
        linked = self._linked(closing, move, accounts) | np.isnan(closing)
        when = rows.numbers(self.time) if self.time else np.zeros(len(rows))
        order = np.lexsort((np.arange(len(rows)) * (-1 if self.newest_first else 1), when, accounts))
        breaks = order[~linked[order]]
        breaks = breaks[pd.Series(accounts[breaks]).duplicated().to_numpy()]  # an account's first has no link
        is_a_selection = len(breaks) > min(len(rows) / 2, max(_FEW_BREAKS, len(rows) / 10))
        if not len(breaks) or is_a_selection:
            return
        # The row after a wrong balance has no link either, but it follows from what that should have been.
        before = np.empty(len(rows), dtype=int)
        before[order] = np.roll(order, 1)
        breaks = breaks[~np.isnan(closing[before[breaks]])]
        ends = closing[np.union1d(before[breaks], np.flatnonzero(~np.isin(closing, closing - move)))]
        if len(breaks) <= _MOST_BREAKS and len(ends) <= 3 * _MOST_BREAKS:
            moves = np.append(move[breaks], -move[breaks]) if self.either_way else move[breaks]
            mended = (ends[:, None] + moves).ravel()
            follows = np.isin(closing[breaks] - move[breaks], mended)
            breaks = breaks[~(follows | (self.either_way & np.isin(closing[breaks] + move[breaks], mended)))]
        if len(breaks):
            yield Failure(self.column, breaks, self._sum(rows, breaks, before[breaks]))

    def _sum(self, rows: Cells, positions: np.ndarray, before: np.ndarray) -> pd.Series:
        total = rows.numbers(self.column)[before]
        names, figures = "the one before", wording.numbers(total).fillna("missing")
        for name, sign in self.moves.items():
            amounts = np.nan_to_num(rows.numbers(name)[positions])
            operator = " ± " if self.either_way else " + " if sign > 0 else " - "
            names, figures = names + operator + name, figures + operator + wording.numbers(amounts)
            total = total + sign * amounts
        result = "" if self.either_way else " = " + wording.numbers(total.round(6)).fillna("missing")
        return f"{names} = " + figures + result

    def _figures(self, rows: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In whole steps, such as cents."""
        move = np.nan_to_num(rows.matrix(self.moves)) @ np.array(list(self.moves.values()))
        accounts = rows.labels(self.account).codes if self.account else np.zeros(len(rows), dtype=int)
        return np.rint(rows.numbers(self.column) / self.step), np.rint(move / self.step), accounts

    def _linked(self, closing: np.ndarray, move: np.ndarray, accounts: np.ndarray) -> np.ndarray:
        """Whether each row opens where a row of its account closes, or at zero as a monthly total does."""
        known = closing + 1j * accounts
        return (
            (closing == move)
            | np.isin(known - move, known)
            | (self.either_way & np.isin(known + move, known))
        )

    def _likely_accounts(self, rows: Cells, codes: np.ndarray) -> np.ndarray:
        """The places in `codes` [accounts, rows] by which it may hold, judged on a few rows.

        Trying each category on every row would cost the product of the table's amounts and its categories.
        """
        closing, move, _ = self._figures(rows)
        moving = np.flatnonzero((move != 0) & (closing != move) & ~np.isnan(closing))
        if len(moving) < max(MIN_SUPPORT, len(rows) / 2):
            return np.arange(0)
        probes = np.random.default_rng(0).permutation(moving)[:_LINKED_PROBES]
        links = closing == (closing - move)[probes, None]
        if self.either_way:
            links |= closing == (closing + move)[probes, None]
        is_open = links.sum(1) > _MOST_LINKS  # any account may well have one of so many
        probe, before = np.nonzero(links & ~is_open[:, None])
        agree = codes[:, probes[probe]] == codes[:, before]
        linked = np.logical_or.reduceat(agree, np.flatnonzero(np.diff(probe, prepend=-1)), axis=1)
        unlinked = 1 - (linked.sum(1) + is_open.sum()) / len(probes)
        firsts = (np.ptp(codes, axis=1) + 1) / len(moving)
        return np.flatnonzero(unlinked <= firsts + 2 * RELATION_EXCEPTIONS + _PROBE_ERROR)

    def _holds(self, rows: Cells) -> bool:
        closing, move, accounts = self._figures(rows)
        moving = (move != 0) & (closing != move) & ~np.isnan(closing)
        if moving.sum() < max(MIN_SUPPORT, len(rows) / 2):
            return False
        breaks = np.sum(~self._linked(closing, move, accounts)[moving]) - (np.ptp(accounts) + 1)
        by_chance = self._linked(closing, np.roll(move, len(rows) // 3), accounts)[moving].mean()
        return bool(breaks <= 2 * RELATION_EXCEPTIONS * moving.sum() and by_chance < 0.5)

    def _oriented(self, rows: Cells, others: list[str]) -> Self:
        """An opening balance runs against the dates, and has the figures of a closing one beside it."""
        closing, move, _ = self._figures(rows)
        newest_first = np.sum(np.diff(closing) == -move[:-1]) > np.sum(np.diff(closing) == move[1:])
        days = np.diff(rows.numbers(self.time)) if self.time else np.ones(1)
        runs_backwards = newest_first != (np.sum(days < 0) > np.sum(days > 0))
        has_closing_column = any(
            np.isin(rows.numbers(name), rows.numbers(self.column)).mean() > 0.9 for name in others
        )
        return self.model_copy(
            update={"newest_first": bool(newest_first), "tested": not (runs_backwards and has_closing_column)}
        )


def find_balances(history: Cells, roles: Mapping[str, Role]) -> Iterator[Balance]:
    rows = history.take(slice(-_ROWS, None)) if len(history) > _ROWS else history
    numbers = [name for name, role in roles.items() if role == "number" and rows.step(name)]
    time = next((name for name, role in roles.items() if role == "time"), None)
    if len(numbers) < 2:
        return
    sizes = {name: rows[name].nunique() for name, role in roles.items() if role in ("category", "id")}
    accounts = [name for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name] <= len(rows) / 3]
    codes = np.array([*(rows.labels(name).codes for name in accounts), np.zeros(len(rows))], np.int16)
    choices = [{name: sign} for name in numbers for sign in (1, -1)]
    choices += [{a: 1, b: -1} for a, b in permutations(numbers, 2)] if len(numbers) <= _MOST_PAIRED else []
    probes = evenly_spaced(len(rows), _PROBES)
    amounts = {name: np.nan_to_num(rows.numbers(name)[probes]) for name in numbers}
    moves = np.array([sum(sign * amounts[name] for name, sign in choice.items()) for choice in choices])
    for column in numbers:
        step = rows.step(column)
        closings = np.unique(np.rint(rows.numbers(column) / step))
        if len(closings) < len(rows) / 2:
            continue
        openings = np.rint((rows.numbers(column)[probes] - moves) / step)
        hits = (closings[np.searchsorted(closings, openings) % len(closings)] == openings) & (moves != 0)
        likeliest = [i for i in np.argsort(-hits.mean(1), kind="stable")[:3] if hits[i].mean() >= 0.3]
        overall = (
            Balance(column=column, moves=choices[i], either_way=either_way, step=step, time=time)
            for either_way, i in product((False, True), likeliest)
            if column not in choices[i]
        )
        candidates = (
            check.model_copy(update={"account": [*accounts, None][place]})
            for check in overall
            for place in check._likely_accounts(rows, codes)
        )
        if found := next((check for check in candidates if check._holds(rows)), None):
            yield found._oriented(rows, [name for name in numbers if name != column])
