"""The key's columns. The warehouse keeps them as text, and a join needs the values that they had at the source."""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.errors import UserError
from anollm_pipeline.sources.databases.reader import common_key_type
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.table import Table

_LENGTH = 200  # of a key in characters or bytes, where an index needs a limit
_ANY_LENGTH = ("postgresql", "sqlite")


def short_text(length: int) -> sa.types.TypeEngine:
    """Text that can be indexed."""
    return sa.Unicode(length).with_variant(sa.Text(), *_ANY_LENGTH)


class _Type(NamedTuple):
    column: sa.types.TypeEngine  # in the team's database
    value: str  # DuckDB's SQL for it, of the text {0}
    exact: str = ""  # a pattern that the text must match, where the value could be rounded or cut


_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?%s)?"
# For each of `project.KeyType`.
_TYPES = {
    "text": _Type(short_text(_LENGTH), "{0}", rf"(?s).{{0,{_LENGTH}}}"),
    "integer": _Type(sa.BigInteger(), "try_cast({0} AS BIGINT)", r"[+-]?\d+(\.0*)?"),
    "decimal": _Type(
        sa.Numeric(38, 10).with_variant(sa.Numeric(), "postgresql"),
        "try_cast({0} AS DECIMAL(38, 10))",
        r"[+-]?\d*(\.\d{0,10}0*)?",
    ),
    "double": _Type(sa.Double(), "try_cast({0} AS DOUBLE)", r"[-+\d.eE]+"),
    "real": _Type(sa.Double(), "try_cast({0} AS FLOAT)::DOUBLE", r"[-+\d.eE]+"),  # as a join widens it
    "binary": _Type(
        sa.VARBINARY(_LENGTH).with_variant(sa.LargeBinary(), *_ANY_LENGTH),
        "try(from_hex({0}[3:]))",
        rf"\\x([0-9a-fA-F]{{2}}){{0,{_LENGTH}}}",
    ),
    "uuid": _Type(sa.Uuid(as_uuid=False), "try_cast({0} AS UUID)"),
    "date": _Type(sa.Date(), "try_cast({0} AS DATE)", r"\d{4}-\d\d-\d\d([ T]00:00(:00)?)?"),
    "timestamp": _Type(sa.DateTime(), "try_cast({0} AS TIMESTAMP)", _ISO % "(Z|[+-]00(:?00)?)?"),
    "timestamptz": _Type(sa.DateTime(timezone=True), "try_cast({0} AS TIMESTAMPTZ)", _ISO % r"([^.\d].*)?"),
}
_DASHED_UUID = _Type(sa.String(36), "try_cast({0} AS UUID)::VARCHAR")
_IN_MYSQL = {
    "uuid": _DASHED_UUID,
    **{kind: _TYPES[kind]._replace(column=mysql.DATETIME(fsp=6)) for kind in ("timestamp", "timestamptz")},
}
# Where a database's usual type would round a value, or spell it so that a join finds nothing.
_INSTEAD = {
    "mysql": _IN_MYSQL,
    "mariadb": _IN_MYSQL,
    "sqlite": {
        "uuid": _DASHED_UUID,
        # Its numbers have 15 digits. A join reads text as a number where the other side is one.
        "decimal": _Type(sa.Text(), r"regexp_replace({0}, '\.0*$|(\.\d*[1-9])0+$', '\1')", r"[+-]?\d*\.?\d*"),
    },
}


class Key(NamedTuple):
    name: str
    kind: str
    dialect: str  # SQLAlchemy's name for the team's database

    @property
    def _type(self) -> _Type:
        return _INSTEAD.get(self.dialect, {}).get(self.kind, _TYPES[self.kind])

    @property
    def column_type(self) -> sa.types.TypeEngine:
        return self._type.column

    @property
    def shape(self) -> list[str]:
        """Changes whenever its column must be made again."""
        is_usual = self._type is _TYPES[self.kind]
        return [self.name, self.kind, *([] if is_usual else [str(self.column_type)])]

    @property
    def takes_any_value(self) -> bool:
        return self.kind == "text" and self.dialect in _ANY_LENGTH

    @property
    def cell(self) -> str:
        """SQL for its value in a scored row, which is NULL unless it is exact."""
        text, (_, value, exact) = f"trim({sql.name(self.name)})", self._type
        if not exact or self.takes_any_value:
            return value.format(text)
        return f"if(regexp_full_match({text}, {sql.text(exact)}), {value.format(text)}, NULL)"

    @property
    def refusal(self) -> str:
        start = f'The key "{self.name}" has a value'
        if self.kind == "text":
            return (
                f"{start} of over {_LENGTH} characters, which this database cannot index. Use a shorter key."
            )
        return (
            f"{start} that is no {self.kind}, or that this database would not hold exactly as one. Give it "
            'another type in publish.key_types, such as "text".'
        )


def keys_of(table: Table, dialect: str) -> list[Key]:
    """Each has its type in `key_types`, or else one that holds what all the batches had for it, or else text."""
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
        keys.append(Key(name, given.get(fold_name(name)) or common_key_type(kinds) or "text", dialect))
    return keys


def _kind_in(types: dict[str, str], name: str, aliases: dict[str, str]) -> str | None:
    spelled = headers.spelled(list(types), [name], aliases)
    return dict(zip(spelled, types.values(), strict=True)).get(name)
