"""JSON Lines, with one object for each row. A file that is one JSON array of objects is read too."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.names import fold_name
from anollm_pipeline.columns.text import TEXT, spell
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.content import Chunk, Content, Reject
from anollm_pipeline.files.decoding import open_text, rewind
from anollm_pipeline.files.limits import check_width
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.files.shaping import shape

_CELLS = 500_000  # in a chunk
_BROKEN = "it is not a JSON object with one value for each key"
_EXPORT_AGAIN = "Export it again as JSON Lines, with one row on each line."


def read_json(path: Path, options: ReadOptions) -> Content:
    # A key may first appear on the last line, so the file is read twice.
    keys: dict[str, None] = {}
    count, row = 0, {}
    for item in _items(path, options.encoding):
        count += 1
        if not isinstance(item, Reject) and not (row := item[1]).keys() <= keys.keys():
            keys |= dict.fromkeys(row)
            check_width(len(keys))
    if count and not keys:
        raise UserError(f"no line of it is a JSON object. {_EXPORT_AGAIN}")
    if count == 1 and _wraps_a_table(row):
        raise UserError(f"it is one JSON object with the whole table inside. {_EXPORT_AGAIN}")
    columns: dict[str, list[str]] = {}
    for key in keys:
        columns.setdefault(fold_name(options.aliases.get(key, key)), []).append(key)
    spellings = list(columns.values())
    return shape([keys[0] for keys in spellings], _chunks(path, options.encoding, spellings), options)


def _wraps_a_table(row: dict[str, Any]) -> bool:
    """As in {"data": [...]}, or in the columns that pandas writes by default."""
    return all(isinstance(value, dict | list) for value in row.values())


def _items(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]] | Reject]:
    """Each object with its line, or with its place in the array."""
    with open_text(path, encoding) as text:
        is_array = re.match(r"\s*\[\s*[{\]]", text.read(100))
        rewind(text)
        for number, line in enumerate(_array_as_lines(text) if is_array else text, 1):
            if line.isspace():
                continue
            try:
                row = _DECODER.decode(line)
            except (ValueError, RecursionError):
                row = None
            yield (number, row) if isinstance(row, dict) else Reject(number, _BROKEN, line.rstrip("\n"))


def _array_as_lines(text: TextIO) -> Iterator[str]:
    try:
        return map(json.dumps, json.load(text))
    except json.JSONDecodeError as error:
        raise UserError(
            f"it is corrupt or incomplete: its JSON breaks on line {error.lineno}. Mend it, or export it again."
        ) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = dict(pairs)
    if len(row) < len(pairs) and any(row[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return row


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def _chunks(path: Path, encoding: str | None, spellings: list[list[str]]) -> Iterator[Chunk]:
    items = _items(path, encoding)
    while some := list(islice(items, _CELLS // len(spellings))):
        rows = [item for item in some if not isinstance(item, Reject)]
        cells = [pa.array([cell or None for cell in _cells(rows, keys)], TEXT) for keys in spellings]
        yield Chunk(
            pa.record_batch(cells, [str(position) for position in range(len(cells))]),
            np.array([line for line, _ in rows], np.int64),
            [item for item in some if isinstance(item, Reject)],
        )


def _cells(rows: list[tuple[int, dict[str, Any]]], keys: list[str]) -> list[str | None]:
    """One column, whose key may be spelled in several ways."""
    cells = [spell(row.get(keys[0]), exact=True) for _, row in rows]
    for key in keys[1:]:
        for position, (line, row) in enumerate(rows):
            cell = spell(row.get(key), exact=True)
            if cell and cells[position] not in (None, cell):
                raise UserError(
                    f'the keys "{keys[0]}" and "{key}" are one column, and differ on line {line}. Rename one.'
                )
            cells[position] = cell or cells[position]
    return cells
