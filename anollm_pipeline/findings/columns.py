"""The columns that say when a row happened, what it is worth, between whom, and on which document.

Each is drafted from the cells of the normal rows. A column's name only chooses between columns that fit.
"""

import json
from collections.abc import Collection, Iterable
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.columns.glossary import in_english
from anollm_pipeline.columns.hints import Hints
from anollm_pipeline.columns.keys import LINES, RETURNING, of_one_form, repeats_apart, returning_share
from anollm_pipeline.columns.names import match_names, words
from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.usual import commonest_values
from anollm_pipeline.settings import FindingSettings

_SAMPLE_ROWS = 50_000
_MOST_CANDIDATES = 20  # for a party, since each is compared with every other
_FILLED = 0.8  # the least share of rows in which a column must have a value
FIXED = 0.9  # the share of repeats on which one column must fix another, to be said to determine it
# The values of a party, and of one whose name says so. Fewer make a kind of row, such as a payment method.
_LEAST_PARTIES, _LEAST_NAMED = 8, 5

_COUNTED = 0.7  # the share of a day's numbers that must lie close to another party's, in a counter

_OTHER_TIMES = {"due", "birth", "dob", "born", "expiry", "expires", "end", "until", "signup", "updated"}
_TOTALS = {"amount", "amt", "total", "gross", "value", "spend", "paid", "debit", "charge", "revenue", "sales"}
_PRICES = {"price", "cost", "fee", "fare", "net", "payment", "salary", "wage", "claim"}
_DEBITS, _CREDITS = {"debit", "dr", "soll", "out", "withdrawal"}, {"credit", "cr", "haben", "in", "deposit"}
_NOT_AT_STAKE = {"balance", "saldo", "solde", "limit", "rate", "unit", "per", "count", "quantity", "qty"}
_ACTORS = {"card", "employee", "user", "cardholder", "buyer", "salesperson", "claimant", "driver"}
_PAYERS = {"customer", "client", "payer", "member"}  # who act too, if nobody is named above
_REFERENCES = {"invoice", "inv", "reference", "receipt", "bill", "cheque", "check"}


class FindingColumns(BaseModel, frozen=True):
    time: str | None = None
    amount: str | None = None
    parties: tuple[str, ...] = ()  # the first acts, and the others are its partner
    reference: str | None = None
    document: str | None = None
    credit: str | None = None  # the other side, where `amount` has only the debits
    credit_sign: int = -1  # 1 where one of the two is written as negative already
    per_document: bool = False  # each line of a document repeats its amount, which then counts once

    @classmethod
    def draft(
        cls, schema: Schema, rows: Typed, settings: FindingSettings, drifting: Collection[str] = ()
    ) -> Self:
        """The columns that the settings name, and a draft of the others that passes over the `drifting` ones."""
        roles = schema.features
        times = [name for name, role in roles.items() if role == "time"]
        numbers = [name for name, role in roles.items() if role == "number"]
        readable = [*roles, *rows.ids]
        cells = Cells(_sample(rows))

        def given(setting: str, allowed: list[str], role: str) -> tuple[str, ...] | None:
            names = getattr(settings, setting)
            if names is None:
                return None
            listed = [names] if isinstance(names, str) else names
            return tuple(_checked(setting, name, schema, allowed, role) for name in listed if name)

        def one(setting: str, allowed: list[str], role: str, drafted: Iterable[str]) -> str | None:
            names = given(setting, allowed, role)
            return next(iter(drafted if names is None else names), None)

        ignored = [name for name, column in schema.columns.items() if column.role == "ignore"]
        # A project's `time` also bounds the rows that are learned, for which no model need read it.
        is_ignored = match_names([settings.time or ""], ignored)
        time = None if is_ignored else one("time", times, "time", _times(cells, times))
        measured = [name for name in numbers if not schema.columns[name].hours and name not in drifting]
        amount = one("amount", numbers, "number", _amounts(cells, measured, has_time=time is not None))
        credit = _other_side(cells, amount, measured) if amount else None
        if amount and credit and settings.amount is None:
            amount, credit = _debit_first((amount, credit), measured)
        categories = [name for name, role in roles.items() if role == "category" and name not in drifting]
        codes = _well_filled(cells, [*categories, *rows.ids])
        parties = given("parties", readable, "category")
        free = [name for name in codes if name not in (parties or ())]
        document = one("document", readable, "id", _documents(cells, free, time))
        named = [*(given("reference", readable, "id") or ()), document]
        if parties is None:
            numbered = [n for n in measured if n not in (amount, credit, *named) and _may_be_codes(cells[n])]
            pool = [name for name in codes if name not in named]
            pool += [] if set(pool) & set(categories) else _well_filled(cells, numbered)
            parties = _parties(cells, pool, time, document) if time else ()
        free = [name for name in free if name not in (*parties, document)]
        references = _references(cells, free, time, parties[-1]) if parties and amount else []
        return cls(
            time=time,
            amount=amount,
            parties=parties,
            reference=one("reference", readable, "id", references),
            document=document,
            credit=credit,
            credit_sign=1 if amount and credit and cells[amount].sum() * cells[credit].sum() < 0 else -1,
            per_document=bool(amount and document and not credit and _fixes(cells, document, amount)),
        )

    @property
    def sides(self) -> dict[str, float]:
        """The columns that add up to a row's amount, with their signs."""
        return {name: sign for name, sign in [(self.amount, 1), (self.credit, self.credit_sign)] if name}

    def amounts(self, rows: Typed) -> np.ndarray:
        """What each row is worth, or NaN. Debits and credits have opposite signs."""
        return Cells(rows).net(self.sides)

    def describe(self) -> str:
        """As the settings would be written, such as `time = "date", parties = ["card", "merchant"]`."""
        chosen = self.model_dump(mode="json", include=set(FindingSettings.model_fields))
        return ", ".join(
            f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in chosen.items() if value
        )


def fixed_share(cause: np.ndarray, effect: np.ndarray) -> float:
    """Among the rows whose `cause` is a repeat, the share that have its commonest `effect`. Zero is a blank."""
    filled = (cause != 0) & (effect != 0)
    usual = commonest_values(cause[filled], effect[filled])
    return float((usual.agreeing - 1).sum() / max((usual.rows - 1).sum(), 1))


def _codes(cells: Cells, name: str) -> np.ndarray:
    """A number from 1 for each value, and 0 for a blank. A time goes by its day."""
    if cells[name].dtype == "str":
        return (cells.labels(name).codes + 1).astype(np.uint64)
    values = np.floor(cells.numbers(name)) if cells[name].dtype.kind == "M" else cells.numbers(name)
    return (pd.factorize(values, sort=True)[0] + 1).astype(np.uint64)


def _fixes(cells: Cells, cause: str, effect: str) -> bool:
    return fixed_share(_codes(cells, cause), _codes(cells, effect)) >= FIXED


def _checked(setting: str, name: str, schema: Schema, allowed: list[str], role: str) -> str:
    found = match_names([name], schema.columns).get(name)
    if found is None:
        raise UserError(
            f'{setting} names "{name}", but there is no such column.{did_you_mean(name, schema.columns)}'
        )
    if found not in allowed:
        raise UserError(
            f'{setting} names "{found}", which has the role "{schema.columns[found].role}". '
            f'Give it the role "{role}" under columns, or name another.'
        )
    return found


def _sample(rows: Typed) -> Typed:
    """Stretches of neighbouring rows, so that the lines of a document stay together."""
    return rows.take(np.arange(len(rows)) // 1000 % (len(rows) // _SAMPLE_ROWS + 1) == 0)


def _words(name: str) -> set[str]:
    return {*words(name), *in_english(words(name))}


def _well_filled(cells: Cells, names: list[str]) -> list[str]:
    return [name for name in names if cells[name].notna().mean() >= _FILLED / 2]


def _times(cells: Cells, names: list[str]) -> Iterable[str]:
    """Events spread over the shortest time: a date of birth or of opening an account spans many years."""

    def rank(name: str) -> tuple[bool, float]:
        low, high = cells[name].quantile([0.05, 0.95])
        return bool(_words(name) & _OTHER_TIMES), max((high - low).days, 1)

    ranks = {n: rank(n) for n in names if cells[n].notna().mean() >= _FILLED and cells[n].nunique() > 1}
    other, shortest = min(ranks.values(), default=(False, 0))
    # Spans within a factor of two are alike, and then the first column is taken.
    yield from (
        name for name, (is_other, days) in ranks.items() if is_other == other and days <= 2 * shortest
    )


def _amounts(cells: Cells, names: list[str], has_time: bool) -> Iterable[str]:
    """Money is written to the cent, and spreads over orders of size. The largest such column is the total."""
    ranks = {}
    for name in names:
        values = cells[name].dropna().to_numpy()
        sizes, said = np.abs(values[values != 0]), _words(name)
        if said & _NOT_AT_STAKE or not len(sizes):
            continue
        if len(sizes) < len(cells) * _FILLED / 2 and not _other_side(cells, name, names):
            continue
        cents = np.isclose(sizes, sizes.round(2), rtol=1e-9).mean() > 0.95 and (sizes % 1 > 0).mean() > 0.02
        low, middle, high = np.quantile(sizes, [0.05, 0.5, 0.95])
        named = 2 if said & _TOTALS else 1 if said & _PRICES else 0
        looks_like_money = has_time and high > 2 * low and (cents or (len(names) == 1 and high > 10 * low))
        if named or looks_like_money or name in cells.rows.units:
            ranks[name] = (named, not _is_running(values), cents, middle, -np.log(sizes).std())
    if ranks:
        best = cells[max(ranks, key=ranks.__getitem__)]
        # Of two copies of an amount, the one in foreign currencies is the more widely spread.
        copies = [name for name in ranks if (cells[name] == best).sum() >= _FILLED * best.count()]
        yield _extended(cells.sample(500), max(copies, key=lambda name: ranks[name][-1]), names)


def _extended(cells: Cells, price: str, names: list[str]) -> str:
    """The column that is this one times a quantity, or else this one."""
    others = [name for name in names if name != price]
    values = cells.matrix(others)
    for quantity in (name for name in others if np.mean(cells.numbers(name) > 1) >= 0.1):
        product = (cells.numbers(price) * cells.numbers(quantity))[:, None]
        several = (cells.numbers(quantity) > 1) & (np.abs(cells.numbers(price)) > 1)
        holds = np.isclose(values, product, rtol=0.01)[several]
        if several.sum() >= _LEAST_PARTIES and holds.mean(0).max() >= 0.5:
            return others[holds.mean(0).argmax()]
    return price


def _other_side(cells: Cells, name: str, names: list[str]) -> str | None:
    """The column that has an amount just where this one has none, as credits have beside debits.

    Cash and card takings are so too, so their names must say it, or their totals must nearly balance.
    """
    mine = np.nan_to_num(np.abs(cells.numbers(name)))
    for other in (other for other in names if other != name):
        theirs = np.nan_to_num(np.abs(cells.numbers(other)))
        rarer = min(np.count_nonzero(mine), np.count_nonzero(theirs))
        if rarer and np.sum((mine > 0) == (theirs > 0)) <= rarer / 10:
            is_named = (_words(name) | _words(other)) & (_DEBITS | _CREDITS)
            if is_named or np.isclose(mine.sum(), theirs.sum(), rtol=0.1):
                return other
    return None


def _debit_first(sides: Collection[str], names: list[str]) -> list[str]:
    """By their names, or else in the table's order."""
    return sorted(sides, key=lambda n: (bool(_words(n) & _CREDITS), not _words(n) & _DEBITS, names.index(n)))


def _is_running(values: np.ndarray) -> bool:
    """Whether each value is close to the one before it, as a balance is."""
    step = np.median(np.abs(np.diff(values, prepend=values[0])))
    return bool(0 < step < np.ptp(np.quantile(values, [0.25, 0.75])) / 10)


def _may_be_codes(values: pd.Series) -> bool:
    """Whole numbers of several digits, some of which are far commoner than their neighbours."""
    counts = values.value_counts()
    return bool(values.min() >= 100 and (counts.index % 1 == 0).all() and counts.max() > 10 * counts.median())


def _documents(cells: Cells, names: list[str], time: str | None) -> Iterable[str]:
    """A document has several lines, and is then done with. A party comes back, and a row's id has one row."""
    distinct = {name: len(cells.labels(name).distinct) for name in names}
    for name in sorted(names, key=lambda name: -distinct[name]):
        numbers, is_id = _codes(cells, name), name in cells.rows.ids
        filled = numbers != 0
        if distinct[name] < _LEAST_PARTIES or filled.sum() < LINES * distinct[name]:
            continue
        if time is None:
            if is_id:
                yield name
        # A number for each day or each load is also done with, but the day fixes it.
        elif not _fixes(cells, time, name) and (
            returning_share(numbers[filled], cells.numbers(time)[filled]) < RETURNING
            if is_id
            else _fixes(cells, name, time) and distinct[name] > LINES * _codes(cells, time).max()
        ):
            yield name


def _parties(cells: Cells, names: list[str], time: str, document: str | None) -> tuple[str, ...]:
    """The two finest columns whose values come back, leaving out what only describes another, such as a
    card's department. The one that acts has a steadier set of values than its partners have."""
    counts = {name: np.bincount(_codes(cells, name))[1:] for name in names}
    lone = {name: (count == 1).sum() / len(cells) for name, count in counts.items()}
    named = {name: Hints.of(name).party or bool(_words(name) & _ACTORS) for name in names}
    names = [n for n in names if len(counts[n]) >= (_LEAST_NAMED if named[n] else _LEAST_PARTIES)]
    names = sorted(names, key=lambda name: -len(counts[name]))[:_MOST_CANDIDATES]
    if _codes(cells, time).max() >= _LEAST_PARTIES:  # a month's name restates the time
        names = [name for name in names if not _fixes(cells, time, name)]
    if document:  # what differs between a document's lines is an item
        names = [name for name in names if _fixes(cells, document, name)]
    regular = [name for name in names if lone[name] < 0.6 and name not in cells.rows.ids]
    names = [name for name in names if name in regular or _returns_as_a_party(cells, name, time, regular)]
    chosen: list[str] = []
    fineness = {
        n: len(counts[n]) * (4 if named[n] else 1) * (counts[n].sum() / len(cells)) ** 4 for n in names
    }
    for name in sorted(names, key=lambda name: -fineness[name]):
        if len(chosen) < 2 and not any(_fixes(cells, other, name) for other in chosen):
            chosen.append(name)
    # Beside a fine party, a coarse column is an account or a cost type, which a second booking need not share.
    if len(chosen) == 2 and not named[chosen[1]] and fineness[chosen[1]] < fineness[chosen[0]] / 20:
        chosen.pop()

    def precedence(name: str) -> tuple[bool, bool, float, int]:
        return not _words(name) & _ACTORS, not _words(name) & _PAYERS, lone[name], len(counts[name])

    return tuple(sorted(chosen, key=precedence))


def _returns_as_a_party(cells: Cells, name: str, time: str, regular: list[str]) -> bool:
    """Whether codes that seldom repeat are of buyers. An invoice that comes again has the same vendor."""
    hints, codes = Hints.of(name), _codes(cells, name)
    if hints.event or hints.event_id or _words(name) & _REFERENCES or cells[name].dtype != "str":
        return False
    if not repeats_apart(codes[codes != 0], _codes(cells, time)[codes != 0]):
        return False
    return hints.lasting or (of_one_form(cells[name]) and not (regular and _fixes(cells, name, regular[0])))


def _references(cells: Cells, names: list[str], time: str | None, party: str) -> Iterable[str]:
    """Nearly every row has its own. Other people's numbers come in many lengths, and our own in one or two."""
    ranks = {}
    for name in names:
        texts, named = cells[name].dropna(), bool(_words(name) & _REFERENCES)
        if texts.nunique() < len(texts) / 2 or texts.str.contains(r"\d").mean() < _FILLED:
            continue
        if named or not (
            Hints.of(name).lasting
            or (time and _is_counter(cells[name], _codes(cells, time), _codes(cells, party)))
        ):
            ranks[name] = (named, not of_one_form(texts), not texts.is_unique)
    yield from sorted((name for name in ranks if any(ranks[name])), key=ranks.__getitem__, reverse=True)


def _is_counter(cells: pd.Series, days: np.ndarray, parties: np.ndarray) -> bool:
    """Whether the rows are numbered in one run across parties, as a file's lines or our own vouchers are.

    Neighbours in such a run differ by one character, which would be taken for a mistyped reference.
    """
    for pattern in r"^(\D*)([0-9]+)(.*)$", r"^(.*?)([0-9]+)(\D*)$":  # the first number may count, or the last
        before, number, after = (part.array for _, part in cells.str.extract(pattern).items())
        run = pd.DataFrame({"day": days, "text": before + after, "number": number, "party": parties})
        run = run.dropna().astype({"number": float}).sort_values(["day", "text", "number"])
        this, last = run[1:].reset_index(drop=True), run[:-1].reset_index(drop=True)
        # A long number begins with a fixed range, and its run also counts what the table leaves out.
        is_close = (this["number"] - last["number"]).abs() <= (this["number"] / 1e5).clip(lower=100)
        compared = this["party"] != last["party"]
        if (
            compared.sum() >= _LEAST_PARTIES
            and (is_close & (this["text"] == last["text"]))[compared].mean() >= _COUNTED
        ):
            return True
    return False
