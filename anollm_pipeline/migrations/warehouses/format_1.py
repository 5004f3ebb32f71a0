"""From format 1 to format 2. Format 1 has flags and no findings, and a file for each review."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from anollm_pipeline.findings.cells import hash_of
from anollm_pipeline.findings.changes.change import LEAST_ROWS
from anollm_pipeline.findings.priority import priority
from anollm_pipeline.findings.wording import NO_REASON
from anollm_pipeline.migrations.warehouses import second_files
from anollm_pipeline.store import finding_ids, headers, parquet, shapes, sql, verdict_log, versions
from anollm_pipeline.store.layout import EMPTY, REMOVED
from anollm_pipeline.store.records import Alerted, Batch, DriftChecked
from anollm_pipeline.store.table import Table


def upgrade(table: Table) -> None:
    _merge_verdicts(table)
    _make_findings(table)
    _rename_ledger_fields(table)
    _number_scorings(table)
    _list_what_was_alerted(table)  # before the next, which drops a field that it reads
    _complete_batches(table)
    _lay_out_suspects(table)


def _merge_verdicts(table: Table) -> None:
    """The score is taken over where it is still the one that was seen."""
    log_file = table.layout.verdicts
    if log_file.exists():
        return
    scores = sql.parquet(table.layout.derived.scored("").glob("*/scores.parquet"))
    with sql.connect() as db, table.work.folder(log_file.parent) as folder:
        merged = f"""
            SELECT old.*, row_number() OVER (ORDER BY reviewed_at, old._row_id) AS sequence, seen_batch,
                _flagged_by AS seen_model, seen_score, seen_reason
            FROM {sql.parquet(log_file.parent.iterdir())} AS old
            LEFT JOIN (
                SELECT _row_id, _cells, _model, _scored_at,
                    _batch AS seen_batch, anomaly_score AS seen_score, anomaly_reason AS seen_reason
                FROM {scores} WHERE anomaly_flag
            ) AS seen ON (seen._row_id, seen._cells, _model) = (old._row_id, old._cells, _flagged_by)
                AND _scored_at <= reviewed_at
            QUALIFY row_number() OVER (PARTITION BY old._row_id, reviewed_at ORDER BY _scored_at DESC) = 1"""
        renumbered = f"SELECT * REPLACE (row_number() OVER (ORDER BY sequence) AS sequence) FROM ({merged})"
        sql.write(db, verdict_log.shaped(renumbered, second_files.VERDICTS), folder / log_file.name)


def _make_findings(table: Table) -> None:
    """Each flagged row becomes a finding, and many with one top cell make one. Its priority gets the new scale."""
    arrivals = {batch.id: batch.arrived_at for batch in table.batches()}
    for folder in table.layout.derived.scored("").iterdir():
        if (folder / "members.parquet").exists():
            continue
        with table.work.folder(folder, copy=True) as draft:
            _write_members(draft, arrivals.get(folder.name))
            for file in draft / "scores.parquet", draft / "flagged.parquet":
                _drop_column(file, "_priority")


def _write_members(folder: Path, arrived_at: datetime | None) -> None:
    """A flag has a top cell, and a priority in spreads above the threshold."""
    own = [name for name in shapes.SCORES if name in parquet.column_names(folder / "flagged.parquet")]
    flags = pq.read_table(folder / "flagged.parquet", columns=[*own, "_priority"]).to_pandas()
    cells = flags["_cause_column"] + "=" + flags["_cause_value"].str.strip().str.lower().fillna("")
    flags = flags.assign(
        cause=cells.where(cells.map(cells.value_counts()) >= LEAST_ROWS, flags["_row_id"]),
        priority=priority(flags["_priority"].to_numpy(), float("nan"), 1),
        reason=flags["anomaly_reason"].fillna(NO_REASON),
    ).sort_values("priority", ascending=False, kind="stable")
    groups = flags.groupby("cause")
    causes = [f"{int(hash_of(cause)):016x}" for cause in flags["cause"]]
    columns = dict(flags.items()) | {name: groups[name].transform("first") for name in ("priority", "reason")}
    columns |= {
        "_finding": [
            finding_ids.finding_id(f"{cause} {seq}") for cause, seq in zip(causes, flags["_seq"], strict=True)
        ],
        "_rows": groups["cause"].transform("size"),
        **{"kind": "row", "_cause": causes, "_wide_cause": causes, "_arrived_at": arrived_at},
    }
    parquet.write(folder / "members.parquet", parquet.table(second_files.MEMBERS, columns, len(flags)))


def _drop_column(path: Path, name: str) -> None:
    """In place, and in the same chunks."""
    schema, old = pq.read_schema(path), path.rename(path.with_suffix(".old"))
    with pq.ParquetWriter(path, schema.remove(schema.get_field_index(name))) as file:
        for rows in parquet.chunks(old):
            file.write_table(rows.drop_columns(name))
    old.unlink()


def _rename_ledger_fields(table: Table) -> None:
    ledger = _read(table.layout.ledger)
    if "held" in ledger:
        ledger["pinned"] = ledger.pop("held")
        for decision in ledger["decisions"]:
            decision["while_pinned"] = decision.pop("during_hold")
        _write(table, table.layout.ledger, ledger)


def _number_scorings(table: Table) -> None:
    for sequence, scoring in enumerate(sorted(table.scorings(), key=lambda s: (s.scored_at, s.batch)), 1):
        if scoring.sequence != sequence:
            path = table.layout.derived.scored(scoring.batch) / "scoring.json"
            table.save(scoring.but(sequence=sequence), path)
    last = len(table.scorings())
    table.save(DriftChecked(after=max(last - 1, 0), last=last), table.layout.drift_check)


def _list_what_was_alerted(table: Table) -> None:
    """Format 1 has the time of the last alert, and each batch the time of its last change."""
    file = table.layout.path / "told.json"
    if not file.exists():
        return
    if not table.layout.alerted.exists():
        until = datetime.fromisoformat(_read(file)["until"])
        records = {
            batch.event: _read(table.layout.batch(batch.id) / "batch.json") for batch in table.batches()
        }
        events = [
            event for event, old in records.items() if datetime.fromisoformat(old["changed_at"]) <= until
        ]
        events += [decision.event for decision in table.ledger().decisions if decision.decided_at <= until]
        events += [scoring.event for scoring in table.scorings() if scoring.scored_at <= until]
        table.save(Alerted(events=frozenset(events)), table.layout.alerted)
    table.work.remove(file)


def _complete_batches(table: Table) -> None:
    """List the rows that were deleted from each file.

    Format 1 does not say which settings a file was read with. The present ones stand for them, or the
    next run would read it again and replace its scores.
    """
    last: dict[tuple[str, str], Batch] = {}
    with table.work.scratch() as scratch, sql.connect(spill=scratch) as db:
        for batch in table.batches():
            previous = last.get((batch.source, batch.file))
            if batch.read_with is None:
                batch = batch.but(read_with=headers.reading_settings(table.settings))
                if previous and batch.in_raw and not batch.from_query:
                    folder = table.layout.batch(batch.id)
                    with table.work.scratch() as draft:
                        (draft / "raw.parquet").symlink_to(folder / "raw.parquet")
                        batch = versions.note_removed(table, batch, draft, previous, db)
                        if batch.rows_removed:
                            with table.work.file(folder / REMOVED) as removed:
                                (draft / REMOVED).replace(removed)
                table.update(batch)
            if batch.in_raw:
                last[batch.source, batch.file] = batch


def _lay_out_suspects(table: Table) -> None:
    columns = ", ".join(f"NULL::{sql_type} AS {name}" for name, sql_type in shapes.SUSPECTS.items())
    with sql.reader() as db, table.work.file(table.layout.suspects(EMPTY)) as draft:
        sql.write(db, f"SELECT {columns} LIMIT 0", draft)


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def _write(table: Table, path: Path, record: dict[str, Any]) -> None:
    table.work.write(path, json.dumps(record))
