"""The tables in the team's database. Each bears the mark of the warehouse that made it, and no other is touched."""

import uuid
from collections.abc import Iterator

import sqlalchemy as sa

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish.keys import Key, short_text
from anollm_pipeline.store.records import digest

_ID, _BATCH, _TEXT = short_text(32), short_text(255), sa.UnicodeText()
_TIME = sa.DateTime(timezone=True)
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


class Tables:
    """`published` has a line for each part of the others, which is committed together with that part."""

    def __init__(self, prefix: str, schema: str | None, keys: list[Key], owner: str) -> None:
        self.keys, self._owner, self._prefix = keys, f"anollm_{owner}", prefix
        self._metadata = sa.MetaData(schema=schema)
        self._marks: dict[sa.Table, str] = {}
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
        mark = f"{self._owner}_{digest(keys, list(_COLUMNS[kind]))[:8]}"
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

    def prepare(self, connection: sa.Connection, afresh: bool = False) -> bool:
        """Make those that are missing or have other columns. If there are any, the rest start empty too.

        Returns whether it emptied or dropped a table. It commits nothing.
        """
        inspector, schema = sa.inspect(connection), self._metadata.schema
        found = {table: self._marks_on(table, inspector) for table in self._marks}
        fit = [table for table, marks in found.items() if self._marks[table] in marks]
        if len(fit) == len(found) and not afresh:
            return False
        for table in reversed(fit):  # `published` first, and all before CREATE, at which MySQL commits
            connection.execute(table.delete())
        if schema and not inspector.has_schema(schema):
            _create_schema(connection, schema)
        for table in (table for table in found if table not in fit):
            if found[table]:
                table.drop(connection)
            table.create(connection)
        return any(found.values())

    def _marks_on(self, table: sa.Table, inspector: sa.Inspector) -> str:
        """Empty if there is no such table. One that this warehouse did not make is refused."""
        if not inspector.has_table(table.name, table.schema):
            return ""
        marks = ""
        for label in _labels(table, inspector):
            if self._owner in (marks := f"{marks} {label}"):
                return marks
        maker = "another anollm project made it" if "anollm_" in marks else "anollm did not make it"
        raise UserError(
            f"The table {table.fullname} exists, and {maker}, so it was left alone. Set another "
            "publish.schema or publish.prefix, or drop that table."
        )


def _create_schema(connection: sa.Connection, schema: str) -> None:
    try:
        connection.execute(sa.schema.CreateSchema(schema))
    except sa.exc.ProgrammingError:
        raise UserError(
            f'There is no schema "{schema}", and the database user may not create it. Create it, and grant that '
            "user USAGE and CREATE on it."
        ) from None


def _labels(table: sa.Table, inspector: sa.Inspector) -> Iterator[str]:
    if inspector.dialect.supports_comments:
        yield inspector.get_table_comment(table.name, table.schema)["text"] or ""
    yield from (index["name"] or "" for index in inspector.get_indexes(table.name, table.schema))
