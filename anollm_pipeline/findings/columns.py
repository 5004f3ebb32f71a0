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
from anollm_pipeline.columns.names import match_names, words
from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.findings.cells import BLANK, cells_of, hashed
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
_NOT_AT_STAKE = {"balance", "saldo", "solde", "limit", "rate", "unit", "per", "count", "quantity", "qty"}
_ACTORS = {"card", "employee", "user", "cardholder", "buyer", "salesperson", "claimant", "driver"}
_REFERENCES = {"invoice", "inv", "reference", "receipt", "bill", "cheque", "check"}


class FindingColumns(BaseModel, frozen=True):
    time: str | None = None
    amount: str | None = None
    parties: tuple[str, ...] = ()  # the first acts, and the others are its partner
    reference: str | None = None
    document: str | None = None

    @classmethod
    def draft(
        cls, schema: Schema, rows: Typed, settings: FindingSettings, drifting: Collection[str] = ()
    ) -> Self:
        """The columns that the settings name, and a draft of the others that passes over the `drifting` ones."""
        roles = schema.features
        times = [name for name, role in roles.items() if role == "time"]
        numbers = [name for name, role in roles.items() if role == "number"]
        readable = [*roles, *rows.ids]
        rows = _sample(rows)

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
        time = (
            None
            if match_names([settings.time or ""], ignored)
            else one("time", times, "time", _times(rows, times))
        )
        measured = [name for name in numbers if not schema.columns[name].hours and name not in drifting]
        amount = one("amount", numbers, "number", _amounts(rows, measured, has_time=time is not None))
        categories = [name for name, role in roles.items() if role == "category" and name not in drifting]
        codes = _codes(rows, [*categories, *rows.ids])
        days = hashed(rows.values[time].dt.normalize()) if time else None
        parties = given("parties", readable, "category")
        free = codes.drop(columns=list(parties or ()), errors="ignore")
        document = one("document", readable, "id", _documents(rows, free, days))
        named = [*(given("reference", readable, "id") or ()), document]
        if parties is None:
            candidates = [name for name in categories if name in codes and name not in named]
            numbered = [n for n in measured if n not in (amount, *named) and _may_be_codes(rows.values[n])]
            pool = codes[candidates] if candidates else _codes(rows, numbered)
            parties = _parties(pool, days, codes.get(document)) if days is not None else ()
        free = free.drop(columns=[*parties, document], errors="ignore")
        references = _references(rows, free, days, parties[-1]) if parties and amount else []
        reference = one("reference", readable, "id", references)
        return cls(time=time, amount=amount, parties=parties, reference=reference, document=document)

    def describe(self) -> str:
        """As the settings would be written, such as `time = "date", parties = ["card", "merchant"]`."""
        chosen = {name: value for name, value in self.model_dump(mode="json").items() if value}
        return ", ".join(
            f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in chosen.items()
        )


def fixed_share(cause: np.ndarray, effect: np.ndarray) -> float:
    """Among the rows whose `cause` is a repeat, the share that have its commonest `effect`."""
    pairs = pd.DataFrame({"cause": cause, "effect": effect})
    pairs = pairs[(pairs != BLANK).all(axis=1)].value_counts()
    commonest = pairs.groupby(level="cause").max()
    return float((commonest.sum() - len(commonest)) / max(pairs.sum() - len(commonest), 1))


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


def _codes(rows: Typed, names: list[str]) -> pd.DataFrame:
    """The well-filled columns among `names` as hashes, with 0 for a blank."""
    codes = pd.DataFrame({name: hashed(cells_of(rows, name)) for name in names}, index=range(len(rows)))
    return codes.loc[:, (codes != BLANK).mean() >= _FILLED / 2]


def _times(rows: Typed, names: list[str]) -> Iterable[str]:
    """Events spread over the shortest time: a date of birth or of opening an account spans many years."""

    def rank(name: str) -> tuple[bool, float]:
        low, high = rows.values[name].quantile([0.05, 0.95])
        return bool(_words(name) & _OTHER_TIMES), max((high - low).days, 1)

    cells = rows.values
    ranks = {n: rank(n) for n in names if cells[n].notna().mean() >= _FILLED and cells[n].nunique() > 1}
    other, shortest = min(ranks.values(), default=(False, 0))
    # Spans within a factor of two are alike, and then the first column is taken.
    yield from (
        name for name, (is_other, days) in ranks.items() if is_other == other and days <= 2 * shortest
    )


def _amounts(rows: Typed, names: list[str], has_time: bool) -> Iterable[str]:
    """Money is written to the cent, and spreads over orders of size. The largest such column is the total."""
    ranks = {}
    for name in names:
        values = rows.values[name].dropna().to_numpy()
        sizes, said = np.abs(values[values != 0]), _words(name)
        if len(sizes) < len(rows) * _FILLED / 2 or said & _NOT_AT_STAKE:
            continue
        cents = np.isclose(sizes, sizes.round(2), rtol=1e-9).mean() > 0.95 and (sizes % 1 > 0).mean() > 0.1
        low, middle, high = np.quantile(sizes, [0.05, 0.5, 0.95])
        named = 2 if said & _TOTALS else 1 if said & _PRICES else 0
        looks_like_money = has_time and high > 2 * low and (cents or (len(names) == 1 and high > 10 * low))
        if named or looks_like_money or name in rows.units:
            ranks[name] = (named, not _is_running(values), cents, middle, -np.log(sizes).std())
    if ranks:
        best = rows.values[max(ranks, key=ranks.__getitem__)]
        # Of two copies of an amount, the one in foreign currencies is the more widely spread.
        copies = [name for name in ranks if (rows.values[name] == best).sum() >= _FILLED * best.count()]
        yield max(copies, key=lambda name: ranks[name][-1])


def _is_running(values: np.ndarray) -> bool:
    """Whether each value is close to the one before it, as a balance is."""
    step = np.median(np.abs(np.diff(values, prepend=values[0])))
    return bool(0 < step < np.ptp(np.quantile(values, [0.25, 0.75])) / 10)


def _may_be_codes(values: pd.Series) -> bool:
    """Whole numbers of several digits, some of which are far commoner than their neighbours."""
    counts = values.value_counts()
    return bool(values.min() >= 100 and (counts.index % 1 == 0).all() and counts.max() > 10 * counts.median())


def _documents(rows: Typed, codes: pd.DataFrame, days: np.ndarray | None) -> Iterable[str]:
    """A document has several lines, all of one day. A party comes back, and an id has one row."""
    for name in sorted(codes, key=lambda name: -codes[name].nunique()):
        filled = (codes[name] != BLANK).to_numpy()
        numbers = codes[name].to_numpy()[filled]
        distinct = len(np.unique(numbers))
        if distinct < _LEAST_PARTIES or len(numbers) < 1.5 * distinct:
            continue
        if days is None:
            if name in rows.ids:
                yield name
        # A number for each day or each load is also of one day, but there are no more of them than days.
        elif fixed_share(numbers, days[filled]) >= FIXED and distinct > 1.5 * len(np.unique(days)):
            yield name


def _parties(codes: pd.DataFrame, days: np.ndarray, documents: pd.Series | None) -> tuple[str, ...]:
    """The two finest columns whose values come back, leaving out what only describes another, such as a
    card's department. The one that acts has a steadier set of values than its partners have."""
    counts = {name: codes[name].value_counts() for name in codes}
    lone = {name: (count == 1).sum() / len(codes) for name, count in counts.items()}
    named = {name: Hints.of(name).party or bool(_words(name) & _ACTORS) for name in codes}
    names = [
        n for n in codes if len(counts[n]) >= (_LEAST_NAMED if named[n] else _LEAST_PARTIES) and lone[n] < 0.6
    ]
    names = sorted(names, key=lambda name: -len(counts[name]))[:_MOST_CANDIDATES]
    if len(np.unique(days)) >= _LEAST_PARTIES:  # a month's name restates the time
        names = [name for name in names if fixed_share(days, codes[name]) < FIXED]
    if documents is not None:  # what differs between a document's lines is an item
        names = [name for name in names if fixed_share(documents, codes[name]) >= FIXED]
    chosen: list[str] = []
    fineness = {n: len(counts[n]) * (4 if named[n] else 1) * (codes[n] != BLANK).mean() ** 4 for n in names}
    for name in sorted(names, key=lambda name: -fineness[name]):
        if len(chosen) < 2 and all(fixed_share(codes[other], codes[name]) < FIXED for other in chosen):
            chosen.append(name)
    if len(chosen) == 2 and not named[chosen[1]] and fineness[chosen[1]] < fineness[chosen[0]] / 20:
        chosen.pop()  # an account or a cost type, which a second booking of one invoice need not share
    return tuple(sorted(chosen, key=lambda name: (not _words(name) & _ACTORS, lone[name], len(counts[name]))))


def _references(rows: Typed, codes: pd.DataFrame, days: np.ndarray | None, party: str) -> Iterable[str]:
    """Nearly every row has its own. Other people's numbers come in many lengths, and our own in one or two."""
    ranks = {}
    for name in codes:
        cells = cells_of(rows, name).dropna()
        if cells.nunique() < len(cells) / 2 or cells.str.contains(r"\d").mean() < _FILLED:
            continue
        varied = cells.str.len().value_counts(normalize=True).head(2).sum() < FIXED
        named = bool(_words(name) & _REFERENCES)
        if (
            named
            or days is None
            or not _is_counter(cells_of(rows, name), days, hashed(cells_of(rows, party)))
        ):
            ranks[name] = (named, varied, not cells.is_unique)
    yield from sorted((name for name in ranks if any(ranks[name])), key=ranks.__getitem__, reverse=True)


def _is_counter(cells: pd.Series, days: np.ndarray, parties: np.ndarray) -> bool:
    """Whether one day's rows are numbered in one run across parties, as a file's lines or our own vouchers are.

    Neighbours in such a run differ by one character, which would be taken for a mistyped reference.
    """
    for pattern in r"^(\D*)([0-9]+)(.*)$", r"^(.*?)([0-9]+)(\D*)$":  # the first number may count, or the last
        before, number, after = (part.array for _, part in cells.str.extract(pattern).items())
        run = pd.DataFrame({"day": days, "text": before + after, "number": number, "party": parties})
        run = run.dropna().astype({"number": float}).sort_values(["day", "text", "number"])
        this, last = run[1:].reset_index(drop=True), run[:-1].reset_index(drop=True)
        # A long number begins with a fixed range, and its run also counts what the table leaves out.
        is_close = this["number"] - last["number"] <= (this["number"] / 1e5).clip(lower=100)
        compared = (this["day"] == last["day"]) & (this["party"] != last["party"])
        if (
            compared.sum() >= _LEAST_PARTIES
            and (is_close & (this["text"] == last["text"]))[compared].mean() >= _COUNTED
        ):
            return True
    return False
