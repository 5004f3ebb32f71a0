"""From typed rows to the binned table, in which every cell is a short text or missing.

A column of the binned table is a *field*. Most columns make one. A time makes several, since the date itself
is always new: its weekday, its part of the day, and its gap to the row's previous time column.
After the fields come the cells of the row's past, which the network is given and never asked to predict.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, PrivateAttr

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.columns.text import fold
from anollm_pipeline.errors import UserError
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.habits import Habits
from anollm_pipeline.profile.number_bins import NumberBins
from anollm_pipeline.profile.past import Past, Source
from anollm_pipeline.profile.usual import usual_spellings
from anollm_pipeline.profile.wording import cut
from anollm_pipeline.settings import ModelSettings, Role

Kind = Literal["number", "category", "text", "weekday", "part_of_day", "gap", "verbatim"]

MAX_VALUES = 4000  # of one category that the model tells apart; rarer ones count as new
_CHARACTERS_PER_TOKEN = 8  # generous, so that a text is cut here only if a tokenizer would cut it too
_GAP_UNIT = 60.0  # seconds. Gaps go on a log scale, where a minute is as far from an hour as that from days
_FEWEST_DAYS = 10
_USUAL_SHARE = 0.02
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_PARTS_OF_DAY = [f"{hour:02}:00-{hour + 2:02}:59" for hour in range(0, 24, 3)]


class Field(BaseModel, frozen=True):
    name: str
    column: str
    kind: Kind
    since: str | None = None  # the column at which a gap starts
    bins: NumberBins | None = None
    spellings: dict[str, str] = {}  # how a folded category was most often typed, where that differs
    commonest: str | None = None
    usual_labels: list[str] = []  # the weekdays or the parts of the day from the first usual one to the last
    usual: tuple[float, float] | None = None  # the middle 80% of a number's training values

    @property
    def role(self) -> Role:
        """That of its column, in the presets with one position for each cell."""
        return self.kind if self.kind in ("number", "category", "text") else "time"

    def numbers(self, rows: Typed) -> np.ndarray:
        """A number's values, or a gap's length in seconds."""
        if self.since is None:
            return rows.values[self.column].to_numpy()
        return (rows.values[self.column] - rows.values[self.since]).dt.total_seconds().to_numpy()

    def cells(self, rows: Typed, max_characters: int) -> pd.Categorical:
        if self.bins:
            return self.bins.label(self.numbers(rows))
        values = rows.values[self.column]
        if self.kind == "weekday":
            return pd.Categorical.from_codes(values.dt.day_of_week.fillna(-1).astype(int), _WEEKDAYS)
        if self.kind == "part_of_day":
            return pd.Categorical.from_codes((values.dt.hour // 3).fillna(-1).astype(int), _PARTS_OF_DAY)
        codes, distinct = pd.factorize(values)
        # Times are written one by one: pandas would drop the hour from a batch that holds only midnights.
        labels = pd.Series(distinct if distinct.dtype == "str" else list(map(str, distinct)), dtype="str")
        labels = cut(fold(labels) if self.kind == "category" else labels, max_characters)
        merged, labels = pd.factorize(labels)
        return pd.Categorical.from_codes(np.append(merged, -1)[codes], labels, validate=False)


class PastField(BaseModel, frozen=True):
    name: str
    bins: NumberBins | None = None  # a habit has them, and a step has none

    def cells(self, values: np.ndarray | pd.Categorical) -> pd.Categorical:
        """A number stays within the training range, beyond which the network would only guess."""
        return self.bins.label(np.clip(values, self.bins.low, self.bins.high)) if self.bins else values


class Binner(BaseModel, frozen=True):
    fields: list[Field]
    max_characters: int
    sources: list[Source] = []
    past_fields: list[PastField] = []
    _past: Past = PrivateAttr(default_factory=lambda: Past.of([], Counts.total([])))  # not in the JSON

    @classmethod
    def fit(cls, rows: Typed, roles: Mapping[str, Role], settings: ModelSettings) -> Self:
        max_characters = settings.max_text_tokens * _CHARACTERS_PER_TOKEN
        fields: dict[str, Field] = {}
        as_published = settings.preset == "paper"
        for field in _fields(rows, roles, as_published):
            name = _unused(field.name, {*rows.values} - {field.column} | {*fields})
            fields[name] = _fitted(field.model_copy(update={"name": name}), rows, settings, max_characters)
        if not fields:
            raise UserError("No column is left to learn from. Give at least one a role other than ignore.")
        return cls(fields=list(fields.values()), max_characters=max_characters)

    def with_sources(self, sources: Sequence[Source], normal: Typed) -> Self:
        """With the cells of each row's past, and with `normal` as its history."""
        past, fields = Past.fit(sources, Cells(normal)), list[PastField]()
        for source, said, values in past.before(Cells(normal)):
            taken = {*normal.values, *self.names, *(field.name for field in fields)}
            if isinstance(source, Habits):
                bins = NumberBins.fit(values, "standard", robust=True)
                fields.append(PastField(name=_unused(f"{source.party} ({said})", taken), bins=bins))
            else:
                fields.append(PastField(name=_unused(f"{source.column} ({said})", taken)))
        return self.model_copy(update={"sources": list(sources), "past_fields": fields})._with(past)

    def with_history(self, normal: Typed) -> Self:
        return self._with(Past.fit(self.sources, Cells(normal)))

    def with_context(self, context: Counts) -> Self:
        return self._with(self._past.with_context(context))

    def _with(self, past: Past) -> Self:
        binner = self.model_copy()
        binner._past = past  # type: ignore[misc]  # pydantic freezes no private attribute
        return binner

    def summarize(self, rows: Cells) -> Counts:
        """What these rows add to the past of others."""
        return self._past.summarize(rows)

    @property
    def names(self) -> list[str]:
        """The binned table's columns."""
        return [field.name for field in self.fields] + [field.name for field in self.past_fields]

    def transform(self, rows: Typed | Cells) -> pd.DataFrame:
        rows = rows if isinstance(rows, Cells) else Cells(rows)
        cells = {field.name: field.cells(rows.rows, self.max_characters) for field in self.fields}
        for field, (_, _, values) in zip(self.past_fields, self._past.before(rows), strict=True):
            cells[field.name] = field.cells(values)
        return pd.DataFrame(cells, copy=False)

    def save(self, folder: Path) -> None:
        (folder / "bins.json").write_text(self.model_dump_json(), encoding="utf-8")
        if self.sources:
            self._past.history.table.to_parquet(folder / "past.parquet", compression="zstd")

    @classmethod
    def load(cls, folder: Path) -> Self:
        binner = cls.model_validate_json((folder / "bins.json").read_bytes())
        if not binner.sources:
            return binner
        return binner._with(Past.of(binner.sources, Counts(pd.read_parquet(folder / "past.parquet"))))


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "'"
    return name


def _fields(rows: Typed, roles: Mapping[str, Role], as_published: bool) -> Iterator[Field]:
    previous_time = None
    for column, role in roles.items():
        if role == "number" or role == "text":
            yield Field(name=column, column=column, kind=role)
        elif as_published:
            yield Field(name=column, column=column, kind="verbatim")
        elif role == "category":
            yield Field(name=column, column=column, kind=role)
        else:
            times = rows.values[column].dropna()
            # A few dates, or one a month, say nothing about which weekdays are normal.
            days = times.dt.normalize().drop_duplicates().sort_values()
            has_weekdays = len(days) >= _FEWEST_DAYS and days.diff().median() <= pd.Timedelta(days=7)
            if has_weekdays:
                yield Field(name=f"{column} (weekday)", column=column, kind="weekday")
            if not has_weekdays or (times != times.dt.normalize()).any():
                yield Field(name=f"{column} (time of day)", column=column, kind="part_of_day")
            if previous_time is not None:
                yield Field(
                    name=f"{column} (since {previous_time})", column=column, kind="gap", since=previous_time
                )
            previous_time = column


def _fitted(field: Field, rows: Typed, settings: ModelSettings, max_characters: int) -> Field:
    learned: dict[str, object] = {}
    if field.kind in ("number", "gap"):
        values = field.numbers(rows)
        bins = NumberBins.fit(
            values, settings.binning, settings.preset != "paper", _GAP_UNIT if field.since else None
        )
        usual = None if np.isnan(values).all() else tuple(np.nanquantile(values, [0.1, 0.9]).tolist())
        field = field.model_copy(update={"bins": bins, "usual": usual})
    elif field.kind == "category":
        spellings = usual_spellings(rows.values[field.column], MAX_VALUES)
        learned["spellings"] = {label: text for label, text in spellings.items() if label != text}
    counts = pd.Series(field.cells(rows, max_characters)).value_counts(dropna=False)
    counts = counts[counts > 0]
    labels = [None if pd.isna(label) else label for label in counts.index]
    learned["commonest"] = labels[0]
    if order := {"weekday": _WEEKDAYS, "part_of_day": _PARTS_OF_DAY}.get(field.kind):
        common = np.flatnonzero(counts.reindex(order).to_numpy() >= _USUAL_SHARE * len(rows))
        learned["usual_labels"] = order[common[0] : common[-1] + 1] if len(common) else []
    return field.model_copy(update=learned)
