"""What the readers of database servers share. Cells travel as text, so that no type is rounded on the way."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa

from anollm_pipeline.columns.names import fold_name
from anollm_pipeline.columns.text import TEXT
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.limits import MAX_CELL_BYTES

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\S""", re.DOTALL)

log = logging.getLogger(__name__)


def subquery(query: str) -> str:
    """In brackets, without its closing semicolon. Its last line may end in a comment."""
    end = None
    for token in _TOKEN.finditer(query):
        if token[0] == ";":
            end = end or token.start()
        elif not token[0].startswith(("--", "/*")):
            end = None
    return f"({query[:end]}\n)"


def address(connection: sa.Connection) -> str:
    url = connection.engine.url
    return f"{url.host}:{url.port}/{Path(url.database or '').name}"


def check_distinct(columns: Sequence[str], name: str) -> None:
    folded = list(map(fold_name, columns))
    for position, column in enumerate(columns):
        if folded[position] in folded[:position]:
            raise UserError(f'{name} selects two columns named "{column}". Rename one with AS.')


class TextWriter(pq.ParquetWriter):
    """The file is read once and removed, so no time goes on making it small."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        schema = pa.schema([(name, TEXT) for name in columns])
        super().__init__(path, schema, use_dictionary=False, write_statistics=False, compression="none")
        self._cut: set[str] = set()

    def add(self, columns: Sequence[pa.Array | pa.ChunkedArray]) -> None:
        self.write_table(
            pa.table(
                list(map(self._within_limit, self.schema.names, columns, strict=True)), self.schema.names
            )
        )

    def _within_limit(self, name: str, cells: pa.Array) -> pa.Array:
        """A file with such a cell is held, but here that would keep a whole night's rows back for good."""
        if cells.nbytes <= MAX_CELL_BYTES:
            return cells
        long = pc.greater(pc.binary_length(cells), MAX_CELL_BYTES)
        if not pc.any(long).as_py():
            return cells
        if name not in self._cut:
            self._cut.add(name)
            log.warning(
                '"%s" has cells of over %d bytes, of which only the start is kept.', name, MAX_CELL_BYTES
            )
        return pc.if_else(long, pc.utf8_slice_codeunits(cells, 0, MAX_CELL_BYTES // 4), cells)
