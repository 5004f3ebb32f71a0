"""The tables in the team's database. Each bears the mark of the warehouse that made it, and no other is touched."""

import re
import uuid

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish.keys import Key, short_text
from anollm_pipeline.store.records import digest

_ID, _BATCH, _TEXT = short_text(32), short_text(255), sa.UnicodeText()
_TIME = sa.DateTime(timezone=True).with_variant(mysql.DATETIME(fsp=6), "mysql", "mariadb")
_COLUMNS: dict[str, dict[str, sa.types.TypeEngine]] = {
    "scores": {
        "anomaly_score": sa.Double(),
        "anomaly_percentile": sa.Double(),
        "anomaly_flag": sa.Boolean(),
        "anomaly_reason": _TEXT,
        "_row_id": _ID,
        "_batch": _BATCH,
        "_model": _ID,
        "_scored_at": _TIME,
    },
    "findings": {
        "_finding": _ID,
        "kind": _ID,
        "priority": sa.Double(),
        "reason": _TEXT,
        "rows": sa.BigInteger(),
        "amount": sa.Double(),
        "state": _ID,
        "owner": _TEXT,
        "_batch": _BATCH,
        "_model": _ID,
        "verdict_of": _ID,
        "subject": _TEXT,
        "_version": _ID,
    },
    "finding_rows": {"_finding": _ID, "_row_id": _ID, "_state": _ID},
    "verdicts": {
        "sequence": sa.BigInteger(),
        "_row_id": _ID,
        "_finding": _ID,
        "verdict": _ID,
        "note": _TEXT,
        "reviewer": _TEXT,
        "reviewed_at": _TIME,
        "owner": _TEXT,
        "standing": sa.Boolean(),
        "until": sa.Date(),
        "ended_at": _TIME,
    },
    "published": {"kind": _ID, "part": _BATCH, "version": short_text(64)},
}
_KEYED = ("scores", "finding_rows")  # which start with the key's columns
_MARK = re.compile(r"anollm_[0-9a-f]{12}_[0-9a-f]{8}")  # the owner, and a digest of the columns
_NAME_BYTES = 63  # in PostgreSQL, which cuts a longer name without a word


class Tables:
    """`published` has a line for each part of the others, which is committed together with that part."""

    def __init__(
        self, connection: sa.Connection, prefix: str, schema: str | None, keys: list[Key], owner: str
    ) -> None:
        if connection.dialect.name == "postgresql":
            _check_names(prefix, schema)
        self._connection = connection
        self.keys, self._owner, self._prefix = keys, f"anollm_{owner}", prefix
        self._metadata = sa.MetaData(schema=schema)
        self._marks: dict[sa.Table, str] = {}
        self._found: dict[sa.Table, set[str]] = {}  # the marks on those that exist
        # `_row_id` tells apart keys that the database takes for equal, such as 7 and 007.
        self.scores = self._define("scores", [*(key.name for key in keys), "_row_id"], "_batch")
        self.findings = self._define("findings", ["_finding"], "state")
        self.finding_rows = self._define("finding_rows", ["_finding", "_row_id"], keys[0].name)
        self.verdicts = self._define("verdicts", ["sequence"], "_row_id")
        self.published = self._define("published", ["kind", "part"], "version")

    def _define(self, kind: str, primary: list[str], indexed: str) -> sa.Table:
        keys = self.keys if kind in _KEYED else []
        columns = [sa.Column(key.name, key.column_type, info={"key": key}) for key in keys]
        columns += [sa.Column(name, own, autoincrement=False) for name, own in _COLUMNS[kind].items()]
        mark = f"{self._owner}_{_shape(keys, list(_COLUMNS[kind]))}"
        # The mark is in an index's name too, since SQLite has no comments and others may rewrite one. A batch's
        # scores lie together, so a block range index finds them, and costs a load next to nothing.
        method = "brin" if kind == "scores" else "btree"
        table = sa.Table(
            f"{self._prefix}_{kind}",
            self._metadata,
            *columns,
            sa.PrimaryKeyConstraint(*primary),
            sa.Index(f"{mark}_{uuid.uuid4().hex[:6]}", indexed, postgresql_using=method),
            comment=f"Kept by anollm, which overwrites changes. {mark}",
        )
        self._marks[table] = mark
        return table

    def are_ready(self, take_over: bool = False) -> bool:
        """Whether all exist as they should. One that this warehouse did not make is refused."""
        inspector = sa.inspect(self._connection)
        existing = (table for table in self._marks if inspector.has_table(table.name, table.schema))
        self._found = {table: _marks_on(table, inspector) for table in existing}
        for table, marks in self._found.items():
            start, other = (
                f"The table {table.fullname} exists, and",
                "another publish.schema or publish.prefix",
            )
            if not marks:
                raise UserError(
                    f"{start} anollm did not make it, so it was left alone. Set {other}, or drop that table."
                )
            if not take_over and not any(mark.startswith(self._owner) for mark in marks):
                raise UserError(
                    f"{start} another anollm project made it or took it over, so it was left alone. A copy of a "
                    f"project is another one. Set {other}, or run `anollm publish` with --take-over."
                )
        return all(mark in self._found.get(table, ()) for table, mark in self._marks.items())

    def prepare(self) -> bool:
        """After `are_ready`: make those that are missing or have another key, and empty the rest.

        Returns whether it emptied or dropped a table. It commits nothing.
        """
        connection, schema, found = self._connection, self._metadata.schema, self._found
        inspector = sa.inspect(connection)
        names = {table: [c["name"] for c in inspector.get_columns(table.name, schema)] for table in found}
        fit = [table for table in found if self._can_stay(table, names[table])]
        for table in reversed(fit):  # `published` first, and all before CREATE, at which MySQL commits
            connection.execute(table.delete())
        if schema and not inspector.has_schema(schema):
            _create_schema(connection, schema)
        for table, mark in self._marks.items():
            if table not in fit:
                table.drop(connection, checkfirst=True)
                table.create(connection)
            elif mark not in found[table]:
                _add_columns(connection, table, names[table])
                _mark_as_own(connection, table)
        return bool(found)

    def _can_stay(self, table: sa.Table, present: list[str]) -> bool:
        """Whether it has the same key, and differs at most by its owner or by columns that it lacks."""
        keys = [column.info["key"] for column in table.c if column.info]
        own = [column.name for column in table.c if not column.info]
        shapes = _shape(keys, own), _shape(keys, [name for name in own if name in present])
        return any(mark.endswith(shapes) for mark in self._found[table])


def _shape(keys: list[Key], columns: list[str]) -> str:
    return digest([key.shape for key in keys], columns)[:8]


def _add_columns(connection: sa.Connection, table: sa.Table, present: list[str]) -> None:
    for column in table.c:
        if not column.info and column.name not in present:
            definition = sa.schema.CreateColumn(column).compile(connection)
            connection.execute(sa.DDL(f"ALTER TABLE %(fullname)s ADD {definition}").against(table))


def _marks_on(table: sa.Table, inspector: sa.Inspector) -> set[str]:
    if inspector.dialect.supports_comments:
        comment = inspector.get_table_comment(table.name, table.schema)["text"]
        if marks := _MARK.findall(comment or ""):
            return set(marks)
    names = (index["name"] or "" for index in inspector.get_indexes(table.name, table.schema))
    return set(_MARK.findall(" ".join(names)))


def _mark_as_own(connection: sa.Connection, table: sa.Table) -> None:
    """In place, so that the team's views, indexes and grants stay."""
    theirs = sa.Table(table.name, sa.MetaData(), schema=table.schema, autoload_with=connection)
    for index in theirs.indexes:
        if _MARK.match(index.name or ""):
            index.drop(connection)
    for index in table.indexes:
        index.create(connection)
    if connection.dialect.supports_comments:
        connection.execute(sa.schema.SetTableComment(table))


def _check_names(prefix: str, schema: str | None) -> None:
    room = _NAME_BYTES - max(len(f"_{kind}") for kind in _COLUMNS)
    for setting, name, most in ("prefix", prefix, room), ("schema", schema or "", _NAME_BYTES):
        if (size := len(name.encode())) > most:
            raise UserError(
                f'PostgreSQL allows a name {_NAME_BYTES} bytes, and the {setting} "{name}" takes {size}. Set '
                f"publish.{setting} to one of at most {most} bytes."
            )


def _create_schema(connection: sa.Connection, schema: str) -> None:
    try:
        connection.execute(sa.schema.CreateSchema(schema))
    except sa.exc.ProgrammingError:
        raise UserError(
            f'There is no schema "{schema}", and the database user may not create it. Create it, and grant that '
            "user USAGE and CREATE on it."
        ) from None
