"""A sample of the history, and what it leads one to expect of a column."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.findings.cells import BLANK, Hashes, cells_of, joined, row_keys
from anollm_pipeline.findings.columns import FIXED, FindingColumns, fixed_share
from anollm_pipeline.profile.hashes import hashed
from anollm_pipeline.profile.usual import commonest_values, usual_amounts
from anollm_pipeline.settings import Role

_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 1_000_000
_MOST_KEYS = 12  # category columns that may predict the others
_TEXT_CHARACTERS = 200
_RARE = 0.002  # of the history: a value with a smaller share is a rare kind of row
_NEW_PARTY = 0.04  # of the rows: even so busy a new card or supplier is ordinary business
_NEARLY_ALL = 0.97
_FIRM_ROWS = 3  # that a key must have in the history, for anything to be usual beside it


class Profile(BaseModel, frozen=True):
    """What the history shows of one column."""

    role: Role
    key: str | None = None  # the category that predicts it best
    is_fixed: bool = False  # by that key, as a card fixes its department
    document: str | None = None  # the id whose lines all repeat its value, and so count once
    newcomers: float = 0  # the share of rows that a value new to the column gains as a matter of course
    turnover: float = 1  # the share of the latest rows whose value was new
    spellings: dict[int, str] = {}  # by hash, the values that are commonest beside some key


@dataclass(frozen=True, eq=False)
class Baseline:
    profiles: dict[str, Profile]
    sample: pd.DataFrame  # numbers as they are, and other cells as hashes
    _memo: dict[tuple[str, str], Any] = field(default_factory=dict)

    @classmethod
    def fit(cls, rows: Typed, roles: dict[str, Role], columns: FindingColumns) -> Self:
        """`roles` are those of the columns to watch."""
        rows, time = _lowest_hashes(rows), columns.time
        values, documents = rows.values, cells_of(rows, columns.document)
        days = hashed(values[time].dt.normalize()) if time else None
        codes = {name: hashed(values[name]) for name, role in roles.items() if role == "category"}
        if days is not None and len(np.unique(days)) <= len(days) / 2:
            # A weekday's name is the same in all of a night's rows.
            daily = [name for name, cells in codes.items() if _gain(days, cells) >= FIXED]
            roles = {name: role for name, role in roles.items() if name not in daily}
        keys = {name: codes[name] for name in [name for name in codes if name in roles][:_MOST_KEYS]}
        order = np.argsort(values[time].to_numpy(), kind="stable") if time else _by_number(documents)
        profiles = {name: _profile(name, role, values[name], keys, order) for name, role in roles.items()}
        for name in columns.parties:
            if name in profiles and profiles[name].newcomers:
                profiles[name] = profiles[name].model_copy(update={"newcomers": _NEW_PARTY})
        sample = pd.DataFrame(
            {
                name: values[name] if role == "number" else hashed(values[name])
                for name, role in roles.items()
            },
            index=values.index,
        )
        if columns.document:
            numbers = hashed(documents)
            for name in (name for name in roles if fixed_share(numbers, hashed(values[name])) >= FIXED):
                profiles[name] = profiles[name].model_copy(update={"document": columns.document})
        unspelt = cls(profiles, sample)
        for name in unspelt.columns("category", "text"):
            is_usual = sample[name].isin([*unspelt._usual(name), unspelt._commonest(name)]) & (
                sample[name] != BLANK
            )
            texts = (
                values[name][is_usual].str.slice(0, _TEXT_CHARACTERS).groupby(sample[name][is_usual]).first()
            )
            profiles[name] = profiles[name].model_copy(update={"spellings": texts.to_dict()})
        return cls(profiles, sample)

    def columns(self, *roles: Role) -> list[str]:
        return [name for name, profile in self.profiles.items() if profile.role in roles]

    @cached_property
    def keys(self) -> list[str]:
        return self.columns("category")[:_MOST_KEYS]

    def codes(self, column: str) -> np.ndarray:
        cells = self.sample[column]
        return self._once(
            "codes", column, lambda: hashed(cells) if cells.dtype == float else cells.to_numpy()
        )

    def counts(self, column: str) -> pd.Series:
        return self._once("counts", column, lambda: pd.Series(self.codes(column)).value_counts())

    def count(self, column: str, codes: np.ndarray) -> np.ndarray:
        return _looked_up(self.counts(column), codes, 0)

    def is_well_known(self, column: str, codes: np.ndarray) -> np.ndarray:
        return self.count(column, codes) >= _FIRM_ROWS

    def expected_rows(self, column: str, code: np.uint64, hashes: Hashes) -> float:
        """How many of the rows would have a value, given their key. A batch may be all of one department."""
        has, key = self.codes(column) == code, self.profiles[column].key
        if key is None:
            return has.mean() * len(hashes.rows)
        having = _looked_up(pd.Series(self.codes(key)[has]).value_counts(), hashes[key], 0)
        return float(np.sum((having + has.mean()) / (self.count(key, hashes[key]) + 1)))

    def is_rare(self, column: str, codes: np.ndarray) -> np.ndarray:
        """Whether each value is rare, in a column where few are."""
        counts, most = self.counts(column).to_numpy(), max(_RARE * len(self.sample), 1)
        is_settled = counts[counts <= most].sum() <= 10 * most
        return (self.count(column, codes) <= most) & (codes != BLANK) & is_settled

    def is_exception(self, column: str, codes: np.ndarray) -> np.ndarray:
        """Whether each value is not the one that nearly every row has, as a foreign currency is not."""
        counts = self.counts(column)
        is_ruled = counts.iloc[0] >= _NEARLY_ALL * len(self.sample)
        return (codes != counts.index.to_numpy()[0]) & (codes != BLANK) & is_ruled

    def has_moved(self, column: str, codes: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Whether each row's key is well known, and never had the row's value."""
        key = self.profiles[column].key or ""
        pairs = self._once(
            "pairs", column, lambda: pd.Index(joined(self.codes(key), self.codes(column))).unique()
        )
        is_new = pairs.get_indexer(joined(keys, codes)) < 0
        return is_new & self.is_well_known(key, keys) & (codes != BLANK) & (keys != BLANK)

    def usual(self, column: str, hashes: Hashes, chosen: np.ndarray, or_commonest: bool = True) -> pd.Series:
        """For the chosen rows, the value that the history has most often beside their key, or else in all."""
        profile, index = self.profiles[column], hashes.rows.values.index[chosen]
        keys = hashes[profile.key][chosen]
        if profile.role == "number":
            return pd.Series(self._usual_numbers(column, keys), index)
        codes = _looked_up(self._usual(column), keys, self._commonest(column) if or_commonest else BLANK)
        return pd.Series([profile.spellings.get(code) for code in codes.tolist()], index, "str")

    def oversize(self, column: str, hashes: Hashes) -> np.ndarray:
        """The log of each number over the usual one beside its key."""
        usual = self._usual_numbers(column, hashes[self.profiles[column].key])
        return log_size(hashes.rows.values[column].to_numpy()) - log_size(usual)

    def spread(self, column: str, scope: str | None, value: np.uint64) -> tuple[float, int]:
        """How widely the history's numbers with a value of `scope` lie about their usual size, and their count."""

        def errors() -> np.ndarray:
            usual = self._usual_numbers(column, self._groups(self.profiles[column].key))
            return np.abs(log_size(self.sample[column].to_numpy()) - log_size(usual))

        own = self._once("errors", column, errors)[self._groups(scope) == value]
        own = own[np.isfinite(own)]
        return float(np.quantile(own, 0.7)) if len(own) else np.inf, len(own)

    def negatives(self, column: str) -> int:
        return self._once("negatives", column, lambda: int((self.sample[column] < 0).sum()))

    def negative_share(
        self, column: str, scope: str | None, values: np.ndarray, least_rows: int
    ) -> np.ndarray:
        """Of the history's numbers with each of some values of `scope`, leaving out zeros. NaN if they are few."""

        def find() -> tuple[pd.Series, pd.Series]:
            numbers = self.sample[column].to_numpy()
            is_signed = np.abs(numbers) > 0
            groups = pd.Series(numbers[is_signed] < 0).groupby(self._groups(scope)[is_signed])
            return groups.mean(), groups.size()

        shares, rows = (_looked_up(each, values, 0) for each in self._once(f"signs by {scope}", column, find))
        return np.where(rows >= least_rows, shares, np.nan)

    def _usual_numbers(self, column: str, keys: np.ndarray) -> np.ndarray:
        usual = _looked_up(self._usual(column), keys, np.nan)
        return np.where(np.isnan(usual), self._commonest(column), usual)

    def _groups(self, column: str | None) -> np.ndarray:
        return self.codes(column) if column else np.zeros(len(self.sample), np.uint64)

    def _usual(self, column: str) -> pd.Series:
        """By the hash of its key, a number's median or the hash of another column's commonest value."""

        def find() -> pd.Series:
            cells, keys = self.sample[column], self._groups(self.profiles[column].key)
            if cells.dtype == float:
                return usual_amounts(keys, cells.to_numpy(), "lower")["median"]
            usual = commonest_values(keys, cells.to_numpy())
            return pd.Series(usual.values, usual.keys)

        return self._once("usual", column, find)

    def _commonest(self, column: str) -> Any:
        cells = self.sample[column]
        if cells.dtype == float:
            return self._once("median", column, cells.median)
        return self.counts(column).index.to_numpy()[0]

    def _once(self, kind: str, column: str, make: Callable[[], Any]) -> Any:
        if (kind, column) not in self._memo:
            self._memo[kind, column] = make()
        return self._memo[kind, column]


def sample_of(rows: Typed) -> Typed:
    """All the rows if they are few, or else those with the lowest hashes. So a sample of samples is that of all."""
    return rows if len(rows) <= _sample_size(rows) else _lowest_hashes(rows)


def _lowest_hashes(rows: Typed) -> Typed:
    return rows.take(np.argsort(row_keys(rows), kind="stable")[: _sample_size(rows)])


def _by_number(documents: pd.Series) -> np.ndarray:
    """The order of the rows' documents, which stands in for time. "9" comes before "10"."""
    texts = documents.astype("str").fillna("")
    return np.lexsort((pd.factorize(texts, sort=True)[0], texts.str.len()))


def _sample_size(rows: Typed) -> int:
    return min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // rows.values.shape[1], 1000))


def log_size(values: np.ndarray) -> np.ndarray:
    return np.log(np.abs(values), out=np.full(len(values), np.nan), where=np.abs(values) > 0)


def _looked_up(table: pd.Series, keys: np.ndarray, default: Any) -> np.ndarray:
    return np.append(table.to_numpy(), default)[table.index.get_indexer(keys)]


def _profile(
    name: str, role: Role, cells: pd.Series, keys: dict[str, np.ndarray], order: np.ndarray
) -> Profile:
    others = {key: codes for key, codes in keys.items() if key != name}
    if role == "number":
        gains = {key: _size_gain(codes, log_size(cells.to_numpy())) for key, codes in others.items()}
    else:
        codes = hashed(cells)
        gains = {key: _gain(each, codes) for key, each in others.items()} if role == "category" else {}
    # Of keys that predict alike, the one that more new rows will share is better.
    reach = {
        key: gain * pd.Series(keys[key]).duplicated().mean() for key, gain in gains.items() if gain > 0.1
    }
    key = max(reach, key=reach.__getitem__, default=None)
    if role != "category":
        return Profile(role=role, key=key)
    early, late = np.split(codes[order], [len(order) * 2 // 3])
    newcomers = pd.Series(late[~np.isin(late, early)]).value_counts()
    # The largest two may have been changes themselves.
    usual = newcomers.iloc[2] / len(late) if len(newcomers) > 2 else 0
    is_fixed, turnover = key is not None and gains[key] >= FIXED, newcomers.sum() / len(late)
    return Profile(role=role, key=key, is_fixed=is_fixed, newcomers=usual, turnover=turnover)


def _gain(key: np.ndarray, codes: np.ndarray) -> float:
    """The share of wrong guesses at a column that knowing the key prevents."""
    blind = fixed_share(np.ones(len(codes), np.uint64), codes)
    return (fixed_share(key, codes) - blind) / (1 - blind) if blind < 1 else 0


def _size_gain(key: np.ndarray, sizes: np.ndarray) -> float:
    """The share of the variance of log sizes that the key explains, with each row left out of its own mean."""
    known = pd.Series(sizes[np.isfinite(sizes)])
    if not known.var() > 0:
        return 0
    centred = known - known.mean()
    groups = centred.groupby(key[np.isfinite(sizes)])
    means = (groups.transform("sum") - centred) / groups.transform("size")
    return float(1 - ((centred - means) ** 2).mean() / known.var())
