"""What the UI shows of each asset. Dagster keeps it for ever, so cells are in it only by `show_values`."""

from typing import Any, NamedTuple
from urllib.parse import urlencode

import dagster as dg

from anollm_pipeline.orchestration import markdown
from anollm_pipeline.pipeline.publish.status import read_status
from anollm_pipeline.pipeline.report.tally import tally
from anollm_pipeline.pipeline.review import address
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.layout import EMPTY
from anollm_pipeline.store.records import Batch, Card, Plan, Scoring, digest
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

Metadata = dict[str, Any]

_MEANINGS = {
    "anomaly_score": "Higher is odder. It compares only between rows of one model.",
    "anomaly_percentile": "From 0 to 100, among the model's held-out normal rows.",
    "anomaly_flag": "Whether the row is in any finding.",
    "anomaly_reason": "The cells that look wrong, and what was expected.",
    "priority": "From 0 to 100. It compares across kinds and models, and counts the money at stake.",
    "_finding": "Identifies the finding. Verdicts may name it.",
    "subject": "Who or what the finding is about.",
    "_row_id": "Identifies the row. Verdicts name it.",
    "_line": "The row's line in its file.",
    "_cause": "The same for rows whose top column and value are the same.",
    "_unreadable": "The text of each cell that is no number or time.",
}


class Partition(NamedTuple):
    """A scored batch, with those of its rows that no later batch has replaced."""

    scoring: Scoring
    rows: int
    flagged: int

    @property
    def version(self) -> str:
        return digest(self.scoring.event, self.rows, self.flagged)


def partitions(table: Table) -> list[Partition]:
    scorings = table.scorings()
    repeating = [scoring.batch for scoring in scorings if scoring.replaces_rows]
    with sql.reader() as db:
        replaced = db.sql(Views(table.layout, repeating).replaced()).fetchall() if repeating else []
    lost = {batch: (rows, flags) for batch, rows, flags in replaced}
    counts = {scoring.batch: (0, 0) for scoring in scorings} | lost
    return [Partition(s, s.rows - counts[s.batch][0], s.flagged - counts[s.batch][1]) for s in scorings]


def raw(table: Table) -> Metadata:
    return _view(table, "raw", sum(batch.rows for batch in table.batches() if batch.in_raw))


def intake(taken: list[Batch]) -> Metadata:
    return {
        "new batches": len(taken),
        "new rows": sum(batch.rows for batch in taken),
        "new rejects": sum(batch.rows_rejected for batch in taken),
        "new columns": ", ".join(dict.fromkeys(name for batch in taken for name in batch.new_columns))
        or "none",
    }


def typed(table: Table) -> Metadata:
    return _view(table, "typed", sum(batch.rows for batch in table.stored()) if table.typing() else 0)


def binned(table: Table, plan: Plan) -> Metadata:
    found = _view(table, "binned", plan.normal_rows + plan.known_anomalies)
    return found | {"for model": plan.model, "known anomalies": plan.known_anomalies}


def shards(table: Table, plan: Plan) -> Metadata:
    folder = table.layout.shards(plan.model)
    files = sorted(folder.glob("*.parquet"))
    found = {"dagster/column_schema": _schema(table, f"FROM {sql.parquet(files[:1])}")} if files else {}
    return found | {
        "dagster/row_count": plan.normal_rows + plan.known_anomalies if files else 0,
        "folder": dg.MetadataValue.path(folder),
        "shards": len(files),
    }


def model(table: Table, card: Card) -> Metadata:
    quality, typing = card.quality, table.typing()
    features = [(name, typing.role(name)) for name in typing.features] if typing else []
    found = {
        "model": card.model,
        "dagster/row_count": card.plan.normal_rows,
        "dagster/column_schema": dg.TableSchema([dg.TableColumn(*feature) for feature in features]),
        "training seconds": round(card.seconds, 1),
        "held-out AUC": round(quality.auc, 4),
        "normal rows that look wrong": card.suspects,
        "AUC against": quality.against,
        "baseline AUC": round(quality.baseline_auc, 4),
        "quality": comparison(card),
    }
    if card.loss_curve:
        found["loss curve"] = dg.MetadataValue.md(markdown.loss_curve(card))
    return found | {"settings": dg.MetadataValue.json(card.settings)}


def comparison(card: Card) -> str:
    quality = card.quality
    live = f", {quality.live_auc:.3f} for {quality.live_model}, which was live," if quality.live_model else ""
    return (
        f"On held-out normal rows and {quality.against}, the AUC is {quality.auc:.3f} for {card.model}{live} "
        f"and {quality.baseline_auc:.3f} for the baseline, {quality.baseline}."
    )


def live_model(table: Table) -> Metadata:
    ledger = table.ledger()
    found = _view(table, "models", len(ledger.decisions))
    return found | {"model": ledger.live or "none", "held by a rollback": ledger.pinned}


def all_scores(table: Table, found: list[Partition], schema: dg.TableSchema) -> Metadata:
    return {
        "dagster/row_count": sum(partition.rows for partition in found),
        "dagster/column_schema": schema,
        "dagster/table_name": f"{table.name}.scores",
        "flagged in all batches": sum(partition.flagged for partition in found),
        "waiting batches": len(table.waiting()),
    }


def scores(table: Table, partition: Partition, schema: dg.TableSchema | None) -> Metadata:
    scoring = partition.scoring
    flagged = (
        f"SELECT * FROM {sql.name(table.name)}.scores\n"
        f"WHERE _batch = {sql.text(scoring.batch)} AND anomaly_flag\n"
        "ORDER BY anomaly_score DESC"
    )
    found = {
        "dagster/partition_row_count": partition.rows,
        "dagster/table_name": f"{table.name}.scores",
        "model": scoring.model,
        "flagged": partition.flagged,
        "flagged, by kind": dg.MetadataValue.md(markdown.flags_by_kind(scoring, partition.flagged)),
        "rows that later batches replaced": scoring.rows - partition.rows,
        "threshold": round(scoring.threshold, 3),
        "score distribution": dg.MetadataValue.md(markdown.score_distribution(scoring)),
        "flagged rows": dg.MetadataValue.md(f"```sql\n{flagged}\n```"),
    }
    if schema:
        found["dagster/column_schema"] = schema
    if scoring.flagged:
        found |= _review_page(table, batch=scoring.batch)
    if scoring.causes:
        rows = "".join(
            f"\n| {markdown.literal(column)} | {flags:,} |" for column, flags in scoring.causes.items()
        )
        found["columns behind the flags"] = dg.MetadataValue.md(f"| column | flags |\n|---|--:|{rows}")
    return found


def findings(table: Table) -> Metadata:
    counted = tally(table)
    kinds = counted.kinds()
    found = _view(table, "findings", counted.findings) | {"awaiting a verdict": sum(kinds.values())}
    if kinds:
        rows = "".join(f"\n| {kind} | {number:,} |" for kind, number in kinds.items())
        found["their kinds"] = dg.MetadataValue.md(f"| kind | findings |\n|---|--:|{rows}")
    return _review_page(table) | found


def review_queue(table: Table) -> Metadata:
    found = _view(table, "review_queue", tally(table).rows) | {"waiting batches": len(table.waiting())}
    if table.settings.show_values:
        top = read_queue(table, 10).top
        lines = (f"- {line.rows:,} × `{line.finding}` {markdown.literal(line.reason or '')}" for line in top)
        found["worst rows"] = dg.MetadataValue.md("\n".join(lines))
    return _review_page(table) | found


def verdicts(table: Table) -> Metadata:
    return _review_page(table, state="decided") | _view(table, "verdicts", verdict_log.count(table))


def _review_page(table: Table, **filters: str) -> Metadata:
    return {"review page": dg.MetadataValue.url(f"{address.inbox(table)}?{urlencode(filters)}".rstrip("?"))}


def published(table: Table) -> Metadata:
    status = read_status(table)
    if not (status and status.tables and table.settings.publish):
        return {"tables": "none yet"}
    return {
        "dagster/table_name": status.tables[0],
        "tables": ", ".join(status.tables),
        "database": f"the one in {table.settings.publish.url_env}",
        "batches": len(table.scorings()),
    }


def schema_of(table: Table, view: str) -> dg.TableSchema:
    """From the batch with no rows, so that no folder of a long history is listed or opened."""
    query = Views(table.layout).public()[view].replace("/*/", f"/{EMPTY}/").replace("/*.", f"/{EMPTY}.")
    if view == "raw":  # in which each batch has its own columns
        names = {name.lower(): name for batch in table.batches() if batch.in_raw for name in batch.columns}
        query = f"SELECT {''.join(f'NULL::VARCHAR AS {sql.name(name)}, ' for name in names.values())}* FROM ({query})"
    return _schema(table, query, has_cells=view not in ("findings", "verdicts", "models"))


def _view(table: Table, view: str, rows: int) -> Metadata:
    return {
        "dagster/row_count": rows,
        "dagster/column_schema": schema_of(table, view),
        "dagster/table_name": f"{table.name}.{view}",
    }


def _schema(table: Table, query: str, has_cells: bool = True) -> dg.TableSchema:
    typing = table.typing()
    notes = {name: f"role: {typing.role(name)}" for name in typing.columns} if typing else {}
    notes = _MEANINGS | notes if has_cells else _MEANINGS
    with sql.reader() as db:
        relation = db.sql(query)
        columns = zip(relation.columns, map(str, relation.types), strict=True)
    return dg.TableSchema([dg.TableColumn(name, sql_type, notes.get(name)) for name, sql_type in columns])
