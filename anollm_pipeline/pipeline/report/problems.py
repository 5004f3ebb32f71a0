"""Whatever keeps a table's rows from being scored, for as long as it lasts. Each sentence has its fix."""

from anollm_pipeline.detectors import check_table_detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish.status import read_status
from anollm_pipeline.pipeline.report import health
from anollm_pipeline.pipeline.report.run_summary import count, has_many_rejects, held_sentence, some
from anollm_pipeline.sources import feeds
from anollm_pipeline.sources.protocol import Problems
from anollm_pipeline.sources.seen import Seen
from anollm_pipeline.store import nights
from anollm_pipeline.store.records import Source
from anollm_pipeline.store.table import Table

UNPUBLISHED = "unpublished"  # the one problem that leaves no row unscored
_HELD, _STALE = "held ", "stale"


def standing(table: Table, night_ended: bool = False) -> Problems:
    """`night_ended` is for the night that is about to record them."""
    running = table.layout.running.exists()
    missed = table.layout.night_owed.exists() and (night_ended or not running)
    found = {_HELD + batch.event: held_sentence(table, batch) for batch in table.held()}
    try:
        check_table_detector(table.settings.model.detector)
        found |= _of_sources(table, night_ended or running) | _of_model(table, missed)
    except UserError as error:
        found[str(error)] = str(error)
    if (status := read_status(table)) and status.fault:
        found[UNPUBLISHED] = status.fault
    if not (fresh := health.is_fresh(table)).passed:
        found[_STALE] = f"{fresh.message} Check the feed, or raise that setting."
    return found


def _with_last_night(table: Table) -> Problems:
    """Those that stand, and what stopped the last night, unless another is under way."""
    found, last = standing(table), None if table.layout.running.exists() else nights.last(table.layout)
    return found | {
        failure: f"The last night failed. {failure}"
        for failure in (last.failures if last else [])
        if not any(text in failure for text in found.values())
    }


def as_checks(table: Table) -> dict[str, health.CheckResult]:
    """Each problem fails exactly one of them."""
    found = _with_last_night(table)
    held = some([found.pop(name) for name in list(found) if name.startswith(_HELD)])
    stale, others = found.pop(_STALE, None), some(list(found.values()))
    return {
        "no_held_batches": health.CheckResult(not held, "\n".join(held) or "No batch is held."),
        "is_fresh": health.CheckResult(not stale, stale or health.is_fresh(table).message),
        "no_problems": health.CheckResult(not others, "\n".join(others) or "No other problem is known."),
    }


def of_source(table: Table, source: Source) -> Problems:
    """With its places, and with the files that lie there."""
    found = {name: text for feed in feeds.of(table, source) for name, text in feed.problems().items()}
    return found | _of_files(table, source)


def _of_sources(table: Table, is_night: bool) -> Problems:
    found = feeds.problems(table)
    incoming = [batch for batch in health.deliveries(table) if not batch.dropped]
    if incoming and incoming[-1].stored and not incoming[-1].rows_read:
        last = incoming[-1]
        found[f"empty {last.id}"] = f"{last.file}, the newest file, has a header and no rows. Check the feed."
    night = nights.last(table.layout, skipping=0 if is_night else 1)
    for batch in incoming:  # those of tonight or else of last night, and the newest until another comes
        if (batch is incoming[-1] or not night or batch.arrived_at > night.at) and has_many_rejects(batch):
            lines = f"{batch.rows_rejected:,} of the {batch.rows_read:,} lines of {batch.file}"
            found[f"rejects {batch.id}"] = (
                f"{lines} were rejected, and not checked. See {table.name}.rejects."
            )
    return found | _of_files(table, "normal") | _of_files(table, "incoming")


def _of_files(table: Table, source: Source) -> Problems:
    listed, unreadable = feeds.listing(table, source), Seen.of(table).unreadable
    found = {f"locked {each.key}": unreadable[each.key] for each in listed if each.key in unreadable}
    if listed and not (newest := listed[-1]).size and newest.is_ready(table.settings.quiet_seconds):
        found[f"empty {newest.key}"] = (
            f"{newest.key}, the newest file, is empty. Export it again, or delete it."
        )
    return found


def _of_model(table: Table, missed: bool) -> Problems:
    """Until a night has been missed, a batch that waits or a training that is still to start is no problem."""
    waiting = table.waiting()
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
