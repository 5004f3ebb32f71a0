"""From format 2, where a finding was only its rows and a verdict held for whatever else those were in."""

import json
import logging
from pathlib import Path
from typing import Any

from anollm_pipeline.migrations.warehouses import query_keys, second_files, second_findings, second_verdicts
from anollm_pipeline.store import parquet, shapes, sql, verdict_log
from anollm_pipeline.store.finding_views import AWAITING
from anollm_pipeline.store.layout import EMPTY
from anollm_pipeline.store.records import Alerted, digest
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

log = logging.getLogger(__name__)


def upgrade(table: Table) -> None:
    with verdict_log.turn(table):
        settled, drafted = _note_what_is_settled(table), _finding_columns(table)
        for folder in sorted(table.layout.derived.scored("").iterdir()):
            _store_findings(table, folder, drafted)
            _add_versions_to_repeats(table, folder)
        if "_claim" not in parquet.column_names(table.layout.verdicts):
            with sql.connect() as db, table.work.file(table.layout.verdicts) as draft:
                sql.write(db, second_verdicts.converted(table, db, drafted), draft)
        _fill_in_records(table)
        query_keys.upgrade(table)
        table.work.remove(table.layout.context)  # a cache, which now knows rows by their ids
        _report(table, settled)


def _note_what_is_settled(table: Table) -> Path:
    """Before any file is converted. The note stays, as the record of what the upgrade has opened again."""
    if not (note := table.layout.verdicts.with_name("settled_before_upgrade.parquet")).exists():
        views = Views(table.layout)
        members = f"""(
            SELECT mine.* FROM ({views.every("members")}) AS mine
            ANTI JOIN ({views.every("repeats")}) AS later ON later._row_id = mine._row_id AND later._seq > mine._seq
        )"""
        with sql.connect() as db, table.work.file(note) as draft:
            sql.write(db, second_files.settled(members, verdict_log.entries(table)) + " ORDER BY ALL", draft)
    return note


def _finding_columns(table: Table) -> dict[str, Any]:
    live = table.ledger().live
    if not live or not (manifest := table.layout.detector(live) / "model.json").exists():
        return {}
    return json.loads(manifest.read_bytes()).get("finding_columns", {})


def _store_findings(table: Table, folder: Path, drafted: dict[str, Any]) -> None:
    """members.parquet is replaced last, since both files are made from the old one."""
    if "_claim" not in parquet.column_names(folder / "members.parquet"):
        for name, lines in zip(
            ("findings", "members"), second_findings.converted(folder, drafted), strict=True
        ):
            with table.work.file(folder / f"{name}.parquet") as draft:
                parquet.write(draft, lines)


def _add_versions_to_repeats(table: Table, folder: Path) -> None:
    if "_cells" in parquet.column_names(file := folder / "repeats.parquet"):
        return
    with sql.connect() as db, table.work.file(file) as draft:
        if folder.name == EMPTY:
            parquet.write_empty(draft, shapes.REPEATS)
            return
        first = f"SELECT NULL::VARCHAR AS _row_id, {table.find_batch(folder.name).seq}::BIGINT AS _seq"
        versions = f"SELECT _row_id, _cells FROM {sql.parquet([folder / 'scores.parquet'])}"
        listed = f"FROM {sql.parquet([file])} LEFT JOIN ({versions}) USING (_row_id)"
        sql.write(db, f"{first} UNION ALL BY NAME {listed} ORDER BY _row_id NULLS FIRST", draft)


def _fill_in_records(table: Table) -> None:
    """Format 1 left out a batch's key and a scoring's alert rate, and format 2 kept them blank.

    A scoring's name in the alerts holds its rate, so what was sent is renamed with it.
    """
    for batch in table.batches():
        if (
            batch.in_raw
            and json.loads((table.layout.batch(batch.id) / "batch.json").read_bytes()).get("key") is None
        ):
            table.update(batch.but(key=list(table.settings.key)))
    for file in sorted(table.layout.derived.scored("").glob("*/scoring.json")):
        if file.parent.name == EMPTY or (old := json.loads(file.read_bytes())).get("alert_rate") is not None:
            continue
        rate, alerted = table.settings.alert_rate, Alerted.read(table.layout.alerted)
        if alerted and digest(old["batch"], old["model"], None) in alerted.events:
            events = alerted.events | {digest(old["batch"], old["model"], rate)}
            table.save(alerted.but(events=events), table.layout.alerted)
        table.work.write(file, json.dumps(old | {"alert_rate": rate}))


def _report(table: Table, settled: Path) -> None:
    with sql.connect() as db:
        findings = (
            f"({Views(table.layout).findings.findings()}) SEMI JOIN {sql.parquet([settled])} USING (_finding)"
        )
        opened = db.sql(
            f"SELECT _finding FROM {findings} WHERE state IN {AWAITING} ORDER BY priority DESC, _finding"
        ).fetchall()
    if not opened:
        log.info("%s: no finding is open again after the upgrade.", table.name)
        return
    named = ", ".join(finding for (finding,) in opened[:5]) + ", ..." * (len(opened) > 5)
    many = f"{len(opened):,} findings are" if opened[1:] else "1 finding is"
    log.warning("%s: %s open again, which a verdict had settled unseen: %s.", table.name, many, named)
