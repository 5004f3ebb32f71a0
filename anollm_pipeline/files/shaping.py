"""From a file's columns by position to the table's columns by name, whatever the format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.names import fold_name, letters
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.content import Chunk, Content
from anollm_pipeline.files.limits import MAX_CELL_BYTES, cell_too_long, check_width
from anollm_pipeline.files.options import ReadOptions


def shape(
    names: Sequence[str | None],
    chunks: Iterable[Chunk],
    options: ReadOptions,
    usual_decimal: Literal["."] | None = ".",
) -> Content:
    """Apply the aliases, merge repeated columns and hold the cells to their limit."""
    groups = _group_columns(names, options.aliases)
    check_width(len(groups))
    if not groups:
        raise UserError("it is empty. Export it again.")
    return Content(list(groups), _named(chunks, groups), usual_decimal)


def _group_columns(names: Sequence[str | None], aliases: Mapping[str, str]) -> dict[str, list[int]]:
    """The table's columns, each with the positions that bear its name or an alias of it."""
    renamed = {fold_name(header): name for header, name in aliases.items()}
    groups: dict[str, tuple[str, list[int]]] = {}
    for position, header in enumerate(names):
        if header is not None:
            name = renamed.get(fold_name(header), header.replace("\ufeff", "").strip())
            name = name or f"column {letters(position)}"
            groups.setdefault(fold_name(name), (name, []))[1].append(position)
    return dict(groups.values())


def _named(chunks: Iterable[Chunk], groups: dict[str, list[int]]) -> Iterator[Chunk]:
    for chunk in chunks:
        columns = {}
        for name, (position, *repeats) in groups.items():
            cells = columns[name] = chunk.rows.column(position)
            if cells.nbytes > MAX_CELL_BYTES:
                too_long = pc.greater(pc.binary_length(cells), MAX_CELL_BYTES)
                if too_long.true_count:
                    raise cell_too_long(chunk.lines[pc.index(too_long, True).as_py()])
            for repeat in repeats:
                same = pc.equal(_comparable(cells), _comparable(chunk.rows.column(repeat)))
                if same.false_count:
                    raise UserError(
                        f'two columns are named "{name}", and they differ on line '
                        f"{chunk.lines[pc.index(same, False).as_py()]}. Rename or remove one of them."
                    )
        yield Chunk(pa.record_batch(columns), chunk.lines, chunk.rejects)


def _comparable(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.fill_null(""))
