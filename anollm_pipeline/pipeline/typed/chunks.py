"""A batch's rows in their three forms: raw text, typed as stored, and typed as a detector takes them."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.labels import read_labels
from anollm_pipeline.columns.schema import Column, Schema, Typed
from anollm_pipeline.store import headers, parquet, shapes
from anollm_pipeline.store.layout import SAMPLE, Layout
from anollm_pipeline.store.records import Typing

_NOTATION_ROWS = 20_000


def stored_schema(typing: Typing) -> Schema:
    """Types every column that has a type, whether models read it or not."""
    return Schema.model_validate({"columns": typing.columns})


def model_schema(typing: Typing) -> Schema:
    columns = stored_schema(typing).columns
    return Schema(
        columns={n: Column(role="ignore") if typing.role(n) == "ignore" else c for n, c in columns.items()}
    )


def converting_schema(typing: Typing) -> Schema:
    """The columns that are not stored as the text that they came as."""
    columns = stored_schema(typing).columns
    return Schema(columns={name: c for name, c in columns.items() if c.sql_type != "VARCHAR"})


def ignored_times(typing: Typing) -> Schema:
    """The table's `time`, if no model reads it. Other ignored columns are stored as text."""
    columns = converting_schema(typing).columns
    return Schema(columns={n: c for n, c in columns.items() if c.role == "time" and n not in typing.features})


def user_shape(typing: Typing) -> shapes.Shape:
    columns = stored_schema(typing).columns
    return {name: "BOOLEAN" if name == typing.label else column.sql_type for name, column in columns.items()}


def text_cells(raw: pa.Table, columns: list[str], aliases: dict[str, str]) -> pa.Table:
    """Exactly these columns of a raw chunk. One that the table gained after the batch came is NULL."""
    cells = raw.drop_columns(list(shapes.ROW))
    cells = cells.rename_columns(headers.spelled(cells.column_names, columns, aliases))
    return parquet.table(dict.fromkeys(columns, "VARCHAR"), parquet.columns_of(cells), len(raw))


def notation_of(layout: Layout, batch: str, schema: Schema, aliases: dict[str, str]) -> Mapping[str, Any]:
    """How a batch's file writes numbers and times, from rows that are spread over all of it."""
    return notation_in(layout.batch(batch), schema, aliases)


def notation_in(folder: Path, schema: Schema, aliases: dict[str, str]) -> Mapping[str, Any]:
    """The same, for a batch's folder wherever it lies."""
    written = {name: column for name, column in schema.columns.items() if column.role in ("number", "time")}
    files = [file for file in (folder / "raw.parquet", folder / SAMPLE) if file.exists()]
    narrow, written_at = Schema(columns=written).model_dump_json(), files[0].stat().st_mtime_ns
    return _notation(tuple(files), written_at, narrow, tuple(aliases.items())) if written else {}


@lru_cache(maxsize=1000)
def _notation(
    files: tuple[Path, ...], written_at: int, schema_json: str, aliases: tuple[tuple[str, str], ...]
) -> Mapping[str, Any]:
    """Typing and scoring both ask."""
    schema, every = (
        Schema.model_validate_json(schema_json),
        parquet.count_rows(files[0]) // _NOTATION_ROWS + 1,
    )
    wanted, pieces = list(schema.columns), []
    for file in files:
        own = [name for name in parquet.column_names(file) if name not in shapes.ROW]
        spelled = dict(zip(own, headers.spelled(own, wanted, dict(aliases)), strict=True))
        for raw in parquet.chunks(file, [name for name in own if spelled[name] in schema.columns]):
            some = raw.take(np.arange(0, len(raw), every))
            cells = {spelled[name]: column for name, column in parquet.columns_of(some).items()}
            pieces.append(parquet.table(dict.fromkeys(wanted, "VARCHAR"), cells, len(some)))
    return schema.notation(pa.concat_tables(pieces).to_pandas(use_threads=False)) if pieces else {}


def to_stored(
    raw: pa.Table, typing: Typing, notation: Mapping[str, Any], aliases: dict[str, str]
) -> pa.Table:
    shape = user_shape(typing)
    cells = text_cells(raw, list(shape), aliases)
    frame = cells.to_pandas()
    typed = converting_schema(typing).apply(frame, notation)
    columns = parquet.columns_of(raw) | parquet.columns_of(cells) | dict(typed.in_utc().items())
    if typing.label:
        labels = read_labels(frame[typing.label], typing.label)
        columns[typing.label] = pa.array(labels == 1, mask=labels == -1)
    columns["_unreadable"] = _as_map(typed.unreadable, len(raw))
    return parquet.table(shape | shapes.TYPED, columns, len(raw))


def to_typed(raw: pa.Table, schema: Schema, notation: Mapping[str, Any], aliases: dict[str, str]) -> Typed:
    """From the text, as in Python: stored rows have lost their currency signs and their own clocks."""
    present = headers.spelled(raw.drop_columns(list(shapes.ROW)).column_names, schema.columns, aliases)
    columns = [*schema.features, *(name for name in schema.ids if name in present)]
    return schema.apply(text_cells(raw, columns, aliases).to_pandas(), notation)


def _as_map(unreadable: Mapping[str, pd.Series], rows: int) -> pa.Array | None:
    if not unreadable:
        return None
    texts = pd.concat(unreadable).swaplevel().sort_index()
    counts = np.bincount(texts.index.get_level_values(0), minlength=rows)
    return pa.MapArray.from_arrays(
        pa.array(np.append(0, counts.cumsum()), pa.int32()),
        pa.array(texts.index.get_level_values(1).tolist(), pa.string()),
        pa.array(texts.tolist(), pa.string()),
        mask=pa.array(counts == 0),
    )
