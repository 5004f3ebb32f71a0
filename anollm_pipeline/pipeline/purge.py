"""What still quotes a dropped batch once its rows are gone: models that learned from it, and later findings."""

from anollm_pipeline.pipeline import pending
from anollm_pipeline.pipeline.train import promotion
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.records import Batch
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views


def needs_retrain(table: Table, dropped: Batch) -> bool:
    """The newest training's bins hold its values too, even if that model was refused."""
    live, plan = table.ledger().live, table.plan()
    plans = [*([table.card(live).plan] if live else []), *([plan] if plan else [])]
    return any(dropped.id in each.learned_from for each in plans)


def quoting_batches(table: Table, dropped: Batch) -> list[str]:
    """Those that were judged beside it, or by a model that learned from it."""
    models, later = set(promotion.holding(table, [dropped])), set(_judged_beside(table, dropped))
    return [
        scoring.batch
        for scoring in table.scorings()
        if scoring.model in models
        or (
            scoring.batch in later
            and scoring.dropped not in (None, pending.dropped_before(table, scoring.batch))
        )
    ]


def make_way(table: Table, dropped: Batch) -> None:
    """Before the retrain and the rescore. With no normal rows left, the table goes back to having no model."""
    ledger, quoting = table.ledger(), quoting_batches(table, dropped)
    holds_rows = ledger.live in promotion.holding(table, [dropped])
    if holds_rows:
        ledger = ledger.but(pinned=False)
    if needs_retrain(table, dropped) and not any(batch.rows for batch in table.stored("normal")):
        table.work.remove(table.layout.training / "bins.json")
        if holds_rows:
            ledger = ledger.but(live=None)
            for batch in quoting:
                table.work.remove(table.layout.derived.scored(batch))
    if ledger != table.ledger():
        table.save(ledger, table.layout.ledger)
    promotion.prune(table)


def forget_reasons(table: Table, dropped: Batch) -> None:
    """After the rescore. The log keeps what each reviewer saw, and a reason that still stands quotes none of it."""
    views = Views(table.layout).public()
    models, batches = (
        f"[{', '.join(map(sql.text, names))}]::VARCHAR[]"
        for names in (promotion.holding(table, [dropped]), _judged_beside(table, dropped))
    )
    with sql.reader() as db:
        db.execute(f"""
            CREATE TEMP TABLE gone AS
            SELECT seen_reason FROM ({views["verdicts"]})
            WHERE seen_reason IS NOT NULL
                AND (list_contains({models}, seen_model) OR list_contains({batches}, seen_batch))
            EXCEPT SELECT reason FROM ({views["findings"]})
            EXCEPT SELECT anomaly_reason FROM ({views["scores"]}) WHERE anomaly_flag
        """)
        verdict_log.amend(table, db, "seen_reason IN (FROM gone)", seen_reason="NULL")


def _judged_beside(table: Table, dropped: Batch) -> list[str]:
    """The scored batches for which it may have been context."""
    later = {
        b.id for b in table.batches() if dropped.rows and (dropped.source == "normal" or b.seq > dropped.seq)
    }
    return [s.batch for s in table.scorings() if s.batch in later and s.scored_at >= dropped.arrived_at]
