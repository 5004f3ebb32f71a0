"""JSON Lines, with one object for each row. A file that is one JSON array of objects is read too."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.names import fold_name
from anollm_pipeline.columns.text import TEXT, spell
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import decoding
from anollm_pipeline.files.content import CHUNK_CELLS, Chunk, Content, Reject, by_position
from anollm_pipeline.files.limits import MAX_DEPTH, MAX_LINE, TOO_DEEP, check_width
from anollm_pipeline.files.options import ReadOptions

type Rows = dict[int, dict[str, Any]]  # by line, or by place in the array

_BROKEN = "it is not a JSON object with one value for each key"
_EXPORT_AGAIN = "Export it again as JSON Lines, with one row on each line."
_NEXT = re.compile(r"[^\s,]|\Z")  # the start of an array's next element
_NO_BRACKETS = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?|[^][{}"]++'
)  # a string, even one that is cut short, or other text


def read_json(path: Path, options: ReadOptions) -> Content:
    # A key may first appear on the last line, so the file is read twice.
    encoding = options.encoding or decoding.encoding_of(path)
    keys: dict[str, None] = {}
    count, row = 0, {}
    for rows, rejects in _stretches(path, encoding):
        count += len(rows) + len(rejects)
        for row in rows.values():
            keys |= dict.fromkeys(row)
        check_width(len(keys))
    if count and not keys:
        raise UserError(f"no line of it is a JSON object. {_EXPORT_AGAIN}")
    if count == 1 and all(isinstance(value, dict | list) for value in row.values()):
        raise UserError(f"it is one JSON object with the whole table inside. {_EXPORT_AGAIN}")
    return Content.of(list(map(_whole, keys)), _chunks(path, encoding, list(keys)), encoding=encoding)


def _chunks(path: Path, encoding: str, keys: list[str]) -> Iterator[Chunk]:
    for rows, rejects in _stretches(path, encoding):
        items = iter(rows.items())
        while (some := dict(islice(items, CHUNK_CELLS // len(keys)))) or rejects:
            yield Chunk(_cells(some, keys), np.array(list(some), np.int64), rejects)
            rejects = []


def _stretches(path: Path, encoding: str) -> Iterator[tuple[Rows, list[Reject]]]:
    blocks, number = decoding.blocks(path, encoding, 1 << 20), 0
    first = next(blocks, "")
    is_array = re.match(r"\s*\[\s*[{\]]", first)
    for lines in _elements(first, blocks) if is_array else map(decoding.lines, chain([first], blocks)):
        rows, rejects = {}, []
        for line in lines:
            number += 1
            if len(line) > MAX_DEPTH:
                _check_depth(line)
            try:
                row = _DECODER.decode(line)
            except ValueError:
                row = None
            if isinstance(row, dict):
                rows[number] = row
            elif not line.isspace():
                rejects.append(Reject(number, _BROKEN, line.rstrip("\n")))
        yield rows, rejects


def _check_depth(line: str) -> None:
    """Python's own limit is the size of the stack, which differs between machines and threads."""
    if line.count("[") + line.count("{") > MAX_DEPTH:
        steps = (1 if bracket in "[{" else -1 for bracket in _NO_BRACKETS.sub("", line))
        if any(depth > MAX_DEPTH for depth in accumulate(steps)):
            raise UserError(TOO_DEEP)


def _elements(text: str, blocks: Iterator[str]) -> Iterator[list[str]]:
    """The text of each element of an array, a block's worth at a time."""
    at, lines, found, decoder = text.index("[") + 1, 0, [], json.JSONDecoder()
    while (start := _NEXT.search(text, at)) and start[0] != "]":
        at = start.start()
        try:
            found.append(text[at : (at := decoder.raw_decode(text, at)[1])])
        except json.JSONDecodeError as error:
            if len(text) - at > MAX_LINE or not (more := next(blocks, "")):
                raise UserError(
                    f"it is corrupt or incomplete: its JSON breaks on line {lines + error.lineno}, or a row there "
                    f"has over {MAX_LINE:,} characters. Mend it, or export it again."
                ) from None
            yield found
            text, at, lines, found = text[at:] + more, 0, lines + text.count("\n", 0, at), []
    if any(rest.strip() for rest in chain([text[at:].partition("]")[2]], blocks)):
        raise UserError(f"it goes on after its JSON array. {_EXPORT_AGAIN}")
    yield found


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = dict(pairs)
    if len(row) < len(pairs) and any(row[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return row


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def _cells(rows: Rows, keys: list[str]) -> pa.RecordBatch:
    """Where a row has a key in another spelling, that fills the gap, so that the two can be merged."""
    own, spellings = {}, defaultdict(list)
    for key in keys:
        own[key] = pa.array([_whole(spell(row.get(key), exact=True)) for row in rows.values()], TEXT)
        spellings[fold_name(key)].append(own[key])
    return by_position(pc.coalesce(cells, *spellings[fold_name(key)]) for key, cells in own.items())


def _whole(text: str | None) -> str | None:
    """A program that cuts a text in the middle of an emoji leaves half a character."""
    return text if not text or text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)
