"""One chunk of rows in its three forms: raw text, typed as stored, and typed as a detector takes it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.labels import read_labels
from anollm_pipeline.columns.schema import Column, Schema, Typed
from anollm_pipeline.store import headers, parquet, shapes
from anollm_pipeline.store.records import Typing


def stored_schema(typing: Typing) -> Schema:
    """Types every column that has a type, whether models read it or not."""
    return Schema.model_validate({"columns": typing.columns})


def model_schema(typing: Typing) -> Schema:
    columns = stored_schema(typing).columns
    return Schema(
        columns={n: c if n in typing.features else Column(role="ignore") for n, c in columns.items()}
    )


def user_shape(typing: Typing) -> shapes.Shape:
    columns = stored_schema(typing).columns
    return {name: "BOOLEAN" if name == typing.label else column.sql_type for name, column in columns.items()}


def text_cells(raw: pa.Table, columns: list[str], aliases: dict[str, str]) -> pa.Table:
    """Exactly these columns of a raw chunk. One that the table gained after the batch came is NULL."""
    cells = raw.drop_columns(list(shapes.ROW))
    cells = cells.rename_columns(headers.spelled(cells.column_names, columns, aliases))
    return parquet.table(dict.fromkeys(columns, "VARCHAR"), parquet.columns_of(cells), len(raw))


def to_stored(raw: pa.Table, typing: Typing, aliases: dict[str, str]) -> pa.Table:
    shape = user_shape(typing)
    cells = text_cells(raw, list(shape), aliases)
    frame = cells.to_pandas()
    typed = _converting(stored_schema(typing)).apply(frame)
    columns = parquet.columns_of(raw) | parquet.columns_of(cells) | dict(typed.in_utc().items())
    if typing.label:
        labels = read_labels(frame[typing.label], typing.label)
        columns[typing.label] = pa.array(labels == 1, mask=labels == -1)
    columns["_unreadable"] = _as_map(typed.unreadable, len(raw))
    return parquet.table(shape | shapes.TYPED, columns, len(raw))


def to_typed(stored: pa.Table, schema: Schema) -> Typed:
    """Stored rows for a detector whose features have the roles that they are stored with."""
    typed = schema.apply(stored.select(list(schema.features)).to_pandas())
    return Typed(typed.values, typed.unreadable | _from_map(stored["_unreadable"], schema.features))


def reads_stored(schema: Schema, typing: Typing) -> bool:
    """Whether `to_typed` suits a model. One from before a change of columns must type the raw text itself."""
    stored = stored_schema(typing).columns
    return all(
        name in stored and stored[name].model_dump(exclude={"why"}) == column.model_dump(exclude={"why"})
        for name, column in schema.columns.items()
        if column.role != "ignore"
    )


def _converting(schema: Schema) -> Schema:
    """The columns that are not stored as the text that they came as."""
    return Schema(columns={name: c for name, c in schema.columns.items() if c.sql_type != "VARCHAR"})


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


def _from_map(maps: pa.ChunkedArray, columns: Mapping[str, object]) -> dict[str, pd.Series]:
    if maps.null_count == len(maps):
        return {}
    found = {name: pc.map_lookup(maps, pa.scalar(name), "first").to_pandas().dropna() for name in columns}
    return {name: texts for name, texts in found.items() if len(texts)}
