"""Takes rows in without training or scoring, which is all that most tests of a source need."""

from anollm_pipeline.pipeline.intake.ingest import ingest
from anollm_pipeline.pipeline.typed.batches import type_batches
from anollm_pipeline.store.write_lock import writing


def take(site):
    """How many rows each new batch has."""
    with writing(site.table) as table:
        batches = ingest(table)
        type_batches(table)
    return [batch.rows for batch in batches]


def stored_anywhere(site, secret):
    """The project's files that hold it, Dagster's own among them."""
    return [path for path in site.root.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
