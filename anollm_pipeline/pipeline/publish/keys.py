"""The key's columns. The warehouse keeps them as text, and a join needs the types that they had at the source."""

from typing import NamedTuple

import sqlalchemy as sa

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.errors import UserError
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.table import Table


def short_text(length: int) -> sa.types.TypeEngine:
    """Text that can be indexed, for which most databases need a length."""
    return sa.Unicode(length).with_variant(sa.Text(), "postgresql", "sqlite")


_DECIMAL = sa.Numeric(38, 10).with_variant(sa.Numeric(), "postgresql")
# For each of `project.KeyType`: DuckDB's type, the team's database's, and a pattern where a cast would round.
_TYPES: dict[str, tuple[str, sa.types.TypeEngine, str]] = {
    "text": ("VARCHAR", short_text(200), ""),
    "integer": ("BIGINT", sa.BigInteger(), r"[+-]?\d+(\.0*)?"),
    "decimal": ("DECIMAL(38, 10)", _DECIMAL, r"[+-]?\d*(\.\d{0,10}0*)?"),
    "uuid": ("UUID", sa.Uuid(as_uuid=False), ""),
    "date": ("DATE", sa.Date(), r"\d{4}-\d\d-\d\d([ T]00:00(:00)?)?"),
    "timestamp": ("TIMESTAMP", sa.DateTime(), ""),
    "timestamptz": ("TIMESTAMPTZ", sa.DateTime(timezone=True), ""),
}


class Key(NamedTuple):
    name: str
    kind: str

    @property
    def column_type(self) -> sa.types.TypeEngine:
        return _TYPES[self.kind][1]

    @property
    def cell(self) -> str:
        """SQL for its value in a scored row, which is NULL if the text is not of its kind."""
        text, (duckdb_type, _, pattern) = f"trim({sql.name(self.name)})", _TYPES[self.kind]
        cast = f"try_cast({text} AS {duckdb_type})"
        return f"if(regexp_full_match({text}, {sql.text(pattern)}), {cast}, NULL)" if pattern else cast


def keys_of(table: Table) -> list[Key]:
    """Each has its type in `key_types`, or else the one that all the batches had for it, or else text."""
    settings, typing = table.settings, table.typing()
    assert settings.publish and typing
    found = match_names(settings.key, typing.columns)
    if missing := [name for name in settings.key if name not in found]:
        raise UserError(f'The key "{missing[0]}" is not among the typed columns of {table.name}.')
    given = {fold_name(name): kind for name, kind in settings.publish.key_types.items()}
    if others := [name for name in settings.publish.key_types if not match_names([name], settings.key)]:
        raise UserError(f'publish.key_types names "{others[0]}", which is no part of the key.')
    sources = {tuple(batch.source_types.items()) for batch in table.batches() if batch.source_types}
    keys = []
    for name in found.values():
        kinds = {_kind_in(dict(types), name, settings.files.aliases) for types in sources}
        keys.append(Key(name, given.get(fold_name(name)) or (kinds.pop() if len(kinds) == 1 else "text")))
    return keys


def _kind_in(types: dict[str, str], name: str, aliases: dict[str, str]) -> str:
    spelled = headers.spelled(list(types), [name], aliases)
    kind = dict(zip(spelled, types.values(), strict=True)).get(name, "text")
    return kind if kind in _TYPES else "text"
