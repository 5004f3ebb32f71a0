"""Whatever keeps a table's rows from being scored, for as long as it lasts. Each sentence has its fix."""

from anollm_pipeline.detectors import check_table_detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish.status import read_status
from anollm_pipeline.pipeline.report import health
from anollm_pipeline.pipeline.report.run_summary import count, held_sentence
from anollm_pipeline.sources import feeds
from anollm_pipeline.sources.protocol import Problems
from anollm_pipeline.sources.seen import Seen
from anollm_pipeline.store.records import SOURCES
from anollm_pipeline.store.table import Table

UNPUBLISHED = "unpublished"  # the one problem that leaves no row unscored


def standing(table: Table) -> Problems:
    found = {f"held {batch.event}": held_sentence(table, batch) for batch in table.held()}
    try:
        check_table_detector(table.settings.model.detector)
        found |= _of_sources(table) | _of_model(table)
    except UserError as error:
        found[str(error)] = str(error)
    if (status := read_status(table)) and status.fault:
        found[UNPUBLISHED] = status.fault
    if not (fresh := health.is_fresh(table)).passed:
        found["stale"] = f"{fresh.message} Check the feed, or raise that setting."
    return found


def _of_sources(table: Table) -> Problems:
    found, unreadable = feeds.problems(table), Seen.of(table).unreadable
    incoming = [batch for batch in health.deliveries(table) if not batch.dropped]
    if incoming and incoming[-1].stored and not incoming[-1].rows_read:
        last = incoming[-1]
        found[f"empty {last.id}"] = f"{last.file}, the newest file, has a header and no rows. Check the feed."
    for source in SOURCES:
        listed = feeds.listing(table, source)
        if listed and not (newest := listed[-1]).size and newest.is_ready(table.settings.quiet_seconds):
            found[f"empty {newest.key}"] = (
                f"{newest.key}, the newest file, is empty. Export it again, or delete it."
            )
        found |= {f"locked {each.key}": unreadable[each.key] for each in listed if each.key in unreadable}
    return found


def _of_model(table: Table) -> Problems:
    """Until a night has been missed, a batch that waits or a training that is still to start is no problem."""
    missed, waiting = table.layout.night_owed.exists(), table.waiting()
    batches = count(len(waiting), "batch")
    if table.ledger().live:
        stuck = f"{batches} could not be scored. `anollm run {table.name}` says why."
        return {"waiting": stuck} if missed and waiting else {}
    fed = table.stored("normal") or feeds.listing(table, "normal") or table.settings.source.normal_query
    if not missed and (fed or not waiting):
        return {}
    fix = f"`anollm run {table.name}` says why." if fed else feeds.advice(table, "normal")
    start = f"{batches} cannot be scored until a model is trained." if waiting else "There is no model yet."
    return {"no model": f"{start} {fix}"}
