"""The step behind the `published` asset. The database itself records what it has, so any run can catch up."""

from anollm_pipeline.database import connect
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish.content import Content
from anollm_pipeline.pipeline.publish.keys import keys_of
from anollm_pipeline.pipeline.publish.status import ensure_status, fingerprint
from anollm_pipeline.pipeline.publish.tables import Tables
from anollm_pipeline.pipeline.publish.transactions import Writer, Written
from anollm_pipeline.pipeline.report.alerts import brief
from anollm_pipeline.redaction import raise_unchained
from anollm_pipeline.store import sql
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table


def publish(table: Table, afresh: bool = False, take_over: bool = False) -> Written:
    """Call it with the table's lock. A failure is kept as a problem of the table's until a later try works."""
    if not (table.settings.publish and table.typing()):
        return Written()
    status, current = ensure_status(table), fingerprint(table)  # first, as a verdict may come meanwhile
    try:
        written, names = _publish(table, status.owner, afresh, take_over)
    except Exception as error:
        fault = f"The published tables are not up to date. {brief(error)}"
        table.save(status.but(fault=fault, tried_at=now()), table.layout.published)
        if isinstance(error, UserError):
            raise_unchained(UserError(fault))
        raise
    if (done := status.but(fingerprint=current, tables=names, fault=None, tried_at=None)) != status:
        table.save(done, table.layout.published)
    return written


def _publish(table: Table, owner: str, afresh: bool, take_over: bool) -> tuple[Written, tuple[str, ...]]:
    settings = table.settings.publish
    assert settings
    with (
        table.work.scratch() as scratch,
        sql.connect(spill=scratch) as db,
        connect(
            settings.url_env, table.project.root, read_only=False, timeout_seconds=settings.timeout_seconds
        ) as connection,
    ):
        schema = None if connection.dialect.name == "sqlite" else settings.schema_name  # which has none
        keys = keys_of(table, connection.dialect.name)
        tables = Tables(connection, settings.prefix or table.name.lower(), schema, keys, owner)
        content, emptied = Content(table, keys, db), False
        if not tables.are_ready(take_over) or afresh:
            content.check_keys(content.batches)
            emptied = tables.prepare()
        written = Writer(connection, tables, content).catch_up(at_once=emptied)
        connection.commit()
    shown = (tables.scores, tables.findings, tables.finding_rows, tables.verdicts)
    return written, tuple(each.fullname for each in shown)
