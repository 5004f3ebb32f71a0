"""What work awaits a table, told without reading any file's content."""

from itertools import takewhile

from anollm_pipeline.errors import UserError
from anollm_pipeline.sources import feeds
from anollm_pipeline.sources.seen import Seen, intake_settings
from anollm_pipeline.store import headers
from anollm_pipeline.store.records import Batch, Source, digest
from anollm_pipeline.store.table import Table


def has_intake(table: Table, source: Source) -> bool:
    """Whether `raw` or `typed` may have something to do for a source."""
    if _may_change(table, source):
        return True
    return feeds.may_have_news(table, source) or has_typing(table, source)


def may_release(table: Table, source: Source) -> bool:
    """Whether the settings have changed since the source's held or misread files were last tried."""
    return _may_change(table, source) and Seen.of(table).held_under != intake_settings(table)


def _may_change(table: Table, source: Source) -> bool:
    return any(batch.source == source for batch in [*table.held(), *headers.misaliased(table)])


def has_typing(table: Table, source: Source) -> bool:
    typing = table.typing()
    if typing is None:
        return source == "normal" and any(batch.rows for batch in table.stored(source))
    if typing.settings != headers.typing_settings(table):
        return True
    return any(not table.layout.derived.typed(batch.id).exists() for batch in table.stored(source))


def needs_scoring(table: Table, batch: str) -> bool:
    """Whether a typed batch lacks the scores and flags that the live model would give it now."""
    scoring = table.scoring(batch)
    if scoring is None:
        return table.layout.derived.typed(batch).exists()
    return (
        scoring.model != table.ledger().live
        or scoring.alert_rate != table.settings.alert_rate
        or scoring.settings != rules_mark(table)
        or (scoring.dropped is not None and scoring.dropped != dropped_before(table, batch))
    )


def dropped_before(table: Table, batch: str) -> int:
    """Of the batches that may have been its context: the earlier ones, and any from normal/."""
    batches = table.batches()
    earlier = len(list(takewhile(lambda each: each.id != batch, batches)))
    return sum(
        each.dropped and (place < earlier or each.source == "normal") for place, each in enumerate(batches)
    )


def rules_mark(table: Table) -> str | None:
    """Changes with the limits and the rules."""
    limits, rules = table.settings.limits, table.settings.rules
    return digest(limits, rules) if rules or limits is not None else None


def scorable(table: Table, name: str) -> Batch:
    """The batch that a user named, or the reason that it cannot be scored."""
    batch = table.find_batch(name)
    if batch.source == "normal":
        raise UserError(f"{batch.id} came from normal/, so it is learned from and not scored.")
    if not batch.stored:
        raise UserError(f"{batch.id} was dropped." if batch.dropped else f"{batch.id} is held. {batch.held}")
    table.live_model()  # refuses if there is none
    return batch
