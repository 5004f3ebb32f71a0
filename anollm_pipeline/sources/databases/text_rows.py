"""What the readers of database servers share. Cells travel as text, so that no type is rounded on the way."""

import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from anollm_pipeline.columns.names import fold_name
from anollm_pipeline.columns.text import TEXT
from anollm_pipeline.errors import UserError
from anollm_pipeline.sources.databases import unfit

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\S""", re.DOTALL)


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

    def add(self, columns: Sequence[pa.Array]) -> None:
        self.write_table(pa.table(list(map(unfit.marked, columns)), self.schema.names))
