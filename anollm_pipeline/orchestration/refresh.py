"""Brings Dagster's pages into line with the warehouse, which commands and later batches also change.

Each materialization carries a data version that is a digest of what the asset holds. So a repeat with nothing
new leaves the assets after it in sync, and an asset whose version Dagster lacks needs a new event.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import dagster as dg

from anollm_pipeline.orchestration import checks, metadata
from anollm_pipeline.orchestration.names import UNFINISHED, Names
from anollm_pipeline.orchestration.steps import STEPS, TRAINING
from anollm_pipeline.pipeline.publish.status import read_status
from anollm_pipeline.pipeline.review import address
from anollm_pipeline.pipeline.train import policy
from anollm_pipeline.store import nights, sql, verdict_log
from anollm_pipeline.store.records import digest
from anollm_pipeline.store.table import Table

# The UI launches nothing that includes `scores` without a partition, so a table with no batch gets this one.
NO_BATCH_YET = "no-batch-yet"
_VERSION_TAG = "dagster/data_version"


class _Page(NamedTuple):
    content: Callable[[Table], object]  # what its figures depend on. Falsy while there is nothing to show
    metadata: Callable[[Table], metadata.Metadata]


def _batches(table: Table) -> list[tuple[str, int]]:
    return [(batch.event, batch.rows) for batch in table.batches() if not batch.dropped]


def _queue(table: Table) -> object:
    scorings = [(scoring.event, scoring.rows) for scoring in table.scorings()]
    verdicts = verdict_log.last_sequence(table)
    return table.ledger().live and (scorings, len(table.waiting()), verdicts, address.inbox(table))


def _published(table: Table) -> object:
    status = read_status(table)
    return status and status.fingerprint


_PAGES = {
    "raw": _Page(_batches, metadata.raw),
    "typed": _Page(lambda table: table.typing() and (table.typing(), _batches(table)), metadata.typed),
    "live_model": _Page(lambda table: table.ledger().live and table.ledger(), metadata.live_model),
    "findings": _Page(_queue, metadata.findings),
    "review_queue": _Page(_queue, metadata.review_queue),
    "published": _Page(_published, metadata.published),
    "verdicts": _Page(verdict_log.last_sequence, metadata.verdicts),
}


def materialized(table: Table, asset: str, more: metadata.Metadata | None = None) -> dg.MaterializeResult:
    """The result of a step, with the figures of what its asset holds now."""
    page = _PAGES[asset]
    version = dg.DataVersion(digest(page.content(table)))
    return dg.MaterializeResult(metadata=page.metadata(table) | (more or {}), data_version=version)


def fingerprint(table: Table) -> str:
    """Changes whenever `refresh` may have something to do."""
    return digest([page.content(table) for page in _PAGES.values()], nights.last(table.layout))


@sql.retried
def refresh(instance: dg.DagsterInstance, names: Names, table: Table, but: str | None = None) -> None:
    """Report each asset whose figures have changed, but for one whose own step is about to."""
    add_partitions(instance, names, table)
    _delete_partitions(instance, names, table)
    for event in outdated_partitions(instance, names, table):
        instance.report_runless_asset_event(event)
    latest = instance.get_latest_materialization_events([names.key(asset) for asset in _PAGES])
    for asset, page in _PAGES.items():
        entry, content = latest.get(names.key(asset)), page.content(table)
        shown = entry and entry.asset_materialization and entry.asset_materialization.tags
        if asset != but and (entry or content) and (shown or {}).get(_VERSION_TAG) != digest(content):
            tags = {_VERSION_TAG: digest(content)}
            event = dg.AssetMaterialization(names.key(asset), metadata=page.metadata(table), tags=tags)
            instance.report_runless_asset_event(event)
            checks.sync(instance, names, table, only=asset)
    _outdate_failures(instance, names, table)


def _outdate_failures(instance: dg.DagsterInstance, names: Names, table: Table) -> None:
    """An asset is red from a failed run until its next event, and a clean night may have no need to run it."""
    night = nights.last(table.layout)
    if not (night and night.clean):
        return
    keys = [names.key(asset) for asset in STEPS if asset != "scores"]
    for entry in (record.asset_entry for record in instance.get_asset_records(keys)):
        last = entry.last_materialization
        if (
            not (last and last.asset_materialization and entry.last_run_id)
            or entry.last_run_id == last.run_id
        ):
            continue
        run = instance.get_run_record_by_id(entry.last_run_id)
        failed_at = run.end_time if run and run.dagster_run.is_failure else None
        if not (failed_at and last.timestamp < failed_at < night.at.timestamp()):
            continue
        if not (entry.asset_key.path[-1] in TRAINING and policy.retrain_due(table)):
            instance.report_runless_asset_event(last.asset_materialization)


def outdated_partitions(
    instance: dg.DagsterInstance, names: Names, table: Table
) -> Iterator[dg.AssetMaterialization]:
    """An event for each scored batch that Dagster shows as failed, or whose figures it lacks.

    The UI takes the columns from the last.
    """
    key, partitions = names.key("scores"), metadata.partitions(table)
    batches = [partition.scoring.batch for partition in partitions]
    failed = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], tags={"dagster/partition": batches})
    any_failed = batches and instance.get_run_records(failed, limit=1)  # far quicker than the statuses
    statuses = (any_failed and instance.get_status_by_partition(key, batches, names.partitions_def)) or {}
    shown = instance.event_log_storage.get_latest_tags_by_partition(
        key, dg.DagsterEventType.ASSET_MATERIALIZATION, [_VERSION_TAG]
    )
    outdated = [
        partition
        for batch, partition in zip(batches, partitions, strict=True)
        if shown.get(batch, {}).get(_VERSION_TAG) != partition.version
        or statuses.get(batch) == dg.AssetPartitionStatus.FAILED
    ]
    for partition in outdated:
        schema = metadata.schema_of(table, "scores") if partition is outdated[-1] else None
        found, tags = metadata.scores(table, partition, schema), {_VERSION_TAG: partition.version}
        yield dg.AssetMaterialization(key, None, found, partition.scoring.batch, tags)


def add_partitions(instance: dg.DagsterInstance, names: Names, table: Table) -> None:
    known = set(instance.get_dynamic_partitions(names.partitions))
    if new := [batch.id for batch in table.stored("incoming") if batch.id not in known]:
        instance.add_dynamic_partitions(names.partitions, new)


def _delete_partitions(instance: dg.DagsterInstance, names: Names, table: Table) -> None:
    """Only this table's own: on a team's instance, another project may have a table of its name."""
    batches = table.batches()
    gone = {batch.id for batch in batches if not batch.stored} | {b.replaces for b in batches if b.replaces}
    for partition in gone.intersection(instance.get_dynamic_partitions(names.partitions)):
        instance.delete_dynamic_partition(names.partitions, partition)


def sync_placeholder(instance: dg.DagsterInstance, names: Names) -> None:
    """Add `NO_BATCH_YET` if there is no partition. Remove it once there is one, and nothing is using it."""
    known = instance.get_dynamic_partitions(names.partitions)
    if not known:
        instance.add_dynamic_partitions(names.partitions, [NO_BATCH_YET])
    elif NO_BATCH_YET in known and len(known) > 1:
        runs = dg.RunsFilter(statuses=UNFINISHED, tags={"dagster/partition": NO_BATCH_YET})
        backfills = (backfill.status.name for backfill in instance.get_backfills(limit=10))
        if not instance.get_run_records(runs, limit=1) and "REQUESTED" not in backfills:
            instance.delete_dynamic_partition(names.partitions, NO_BATCH_YET)
