"""Whether a name that the history lacks suits the rest of its row: "Hilton Leeds" on a fuel bill does not.

The name is read once, and the known names most like it say what rows it should come with.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.encoded import EncodedCells
from anollm_pipeline.evidence.signals.signal import Signal, softplus
from anollm_pipeline.model.device import inference
from anollm_pipeline.profile.counts import look_up
from anollm_pipeline.profile.pair_table import PairTable

_MOST_NAMES, _FEWEST_NAMES = 4000, 20
_WORD, _CODE = r"^\PL*\pL{2}[^\d]|^\pL{2}$", r"\S*\d\S*"
_FEWEST_NEW = 0.002  # of the rows have a name that comes once, in a column where new names are to be expected
_MOST_COLUMNS, _MOST_PARTNERS = 3, 5
_LEAST_INFORMATION = 0.05  # nats that a known name tells about another column
_SHARPNESS = 12  # a known name counts by exp(this times its cosine with the new one)
_SMOOTHING = 1e-4
_BIN = 0.75  # standard deviations of a number
_PART = 1000  # new names at a time


@dataclass(frozen=True, eq=False)
class Partner:
    """For each known name, the shares of its rows that have each value of another field."""

    field: int
    keys: np.ndarray  # sorted
    entries: np.ndarray  # [2, entries]: the value's place and the name's
    shares: np.ndarray

    @classmethod
    def fit(cls, rows: EncodedCells, field: int, names: np.ndarray) -> Self:
        keys, values = np.unique(_keys(rows, field)[names >= 0], return_inverse=True)
        entries, counts = np.unique([values, names[names >= 0]], axis=1, return_counts=True)
        return cls(
            field, keys, entries, (counts / np.bincount(entries[1], counts)[entries[1]]).astype(np.float32)
        )

    def misfits(
        self, rows: EncodedCells, positions: np.ndarray, weights: np.ndarray, names: np.ndarray
    ) -> np.ndarray:
        """The log of how much rarer each row's value is among names like its own than among all names."""
        values = look_up(self.keys, np.arange(1, len(self.keys) + 1), _keys(rows, self.field)[positions]) - 1
        shares = sparse.csr_array((self.shares, self.entries), shape=(len(self.keys), len(weights)))
        met, places = np.unique(values.clip(min=0), return_inverse=True)
        among_like, among_all = (shares[met] @ weights)[places, names], shares[met].mean(1)[places]
        return np.log((among_all + _SMOOTHING) / (among_like + _SMOOTHING)) * (values >= 0)


@dataclass(frozen=True, eq=False)
class Meaning(Signal[EncodedCells]):
    is_slow: ClassVar[bool] = True

    column: str
    names: list[str]
    known: np.ndarray  # the sorted keys of all the history's names
    vectors: np.ndarray  # [names, width], from the sentence model. With none, names go by their letters
    partners: list[Partner]

    @classmethod
    def fit(cls, training: EncodedCells, held_out: EncodedCells) -> list[Self]:
        found = []
        for column, own in training.of_kind("category").items():
            labels = training.labels(column)
            wordy = labels.distinct.str.contains(_WORD) & ~labels.distinct.str.fullmatch(_CODE)
            seen_once = np.sum(labels.counts == 1)
            if len(wordy) < _FEWEST_NAMES or wordy.mean() < 0.5 or seen_once < _FEWEST_NEW * len(training):
                continue
            gains = {
                field: -PairTable.of(labels.keys, _keys(training, field))
                .misfits(held_out.labels(column).keys, _keys(held_out, field))[0]
                .mean()
                for field, other in enumerate(training.fields[:40])
                if field != own and other.kind in ("category", "number", "text")
            }
            best = sorted(gains, key=lambda field: -gains[field])[:_MOST_PARTNERS]
            if fields := [field for field in best if gains[field] > _LEAST_INFORMATION]:
                found.append((seen_once, column, fields))
        return [
            cls._of(training, column, fields)
            for _, column, fields in sorted(found, reverse=True)[:_MOST_COLUMNS]
        ]

    def refit(self, normal: EncodedCells) -> Self:
        return self._of(normal, self.column, [partner.field for partner in self.partners])

    def measure(self, rows: EncodedCells) -> list[Part]:
        evidence = np.nan_to_num(softplus(rows.once(self.misfits).sum(1, keepdims=True)))
        return [Part("meaning", [rows.of_kind("category")[self.column]], evidence)]

    def misfits(self, rows: EncodedCells) -> np.ndarray:
        """[rows, partners]. NaN for a name that is known."""
        labels, found = rows.labels(self.column), np.full((len(rows), len(self.partners)), np.nan)
        new = np.unique(labels.codes[(labels.codes >= 0) & ~np.isin(labels.keys, self.known)])
        for start in range(0, len(new), _PART):
            part = new[start : start + _PART]
            weights = (_SHARPNESS * self._cosines(rows, labels.distinct[part].tolist())).softmax(0).numpy()
            positions = np.flatnonzero(np.isin(labels.codes, part))
            names = np.searchsorted(part, labels.codes[positions])
            found[positions] = np.column_stack(
                [p.misfits(rows, positions, weights, names) for p in self.partners]
            )
        return found

    def remarks(self, rows: EncodedCells, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        if rows.fields[field].column != self.column:
            return None
        misfits = np.nan_to_num(rows.once(self.misfits)[positions])
        columns = pd.Series([rows.fields[partner.field].column for partner in self.partners], dtype="str")
        worst = columns.take(misfits.argmax(1)).reset_index(drop=True)
        return pd.DataFrame({"expected": pd.Series(dtype="str"), "given": worst})[misfits.sum(1) > 1]

    @classmethod
    def _of(cls, rows: EncodedCells, column: str, fields: list[int]) -> Self:
        labels = rows.labels(column)
        kept = np.argsort(-labels.counts, kind="stable")[:_MOST_NAMES]
        places = np.full(len(labels.distinct), -1)
        places[kept] = np.arange(len(kept))
        names, owners = labels.distinct[kept].tolist(), labels.for_rows(places, -1)
        partners = [Partner.fit(rows, field, owners) for field in fields]
        return cls(
            column, names, np.unique(labels.keys), rows.names.vectors(names).astype(np.float16), partners
        )

    def _cosines(self, rows: EncodedCells, names: list[str]) -> torch.Tensor:
        """[known names, these]"""
        if not self.vectors.size:
            vectorizer, known = self._letters
            return torch.from_numpy((known @ vectorizer.transform(names).T).toarray())
        mean, known = self._centred
        new = torch.from_numpy(_unit(rows.names.vectors(names) - mean))
        with inference(new.device):
            return torch.nn.functional.linear(torch.from_numpy(known), new)

    @cached_property
    def _centred(self) -> tuple[np.ndarray, np.ndarray]:
        vectors = self.vectors.astype(np.float32)
        return vectors.mean(0), _unit(vectors - vectors.mean(0))

    @cached_property
    def _letters(self) -> tuple:
        from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import, and seldom needed

        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), dtype=np.float32)
        return vectorizer, vectorizer.fit_transform(self.names)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)


def _keys(rows: EncodedCells, field: int) -> np.ndarray:
    """A category by its label, a number by a wide bin, and a text by its topic."""
    if rows.fields[field].kind == "category":
        return rows.labels(rows.fields[field].column).keys
    values = rows.targets[:, field] / (1 if field in rows.profile.categories else _BIN)
    return pd.util.hash_array(np.rint(values) + 0.0)
