"""What a landed file has to do with the batches before it: the same content, or a file that has grown."""

from anollm_pipeline.sources.folders import content_digest
from anollm_pipeline.sources.protocol import Arrival, Delivery
from anollm_pipeline.store.records import Batch


def same_content(arrival: Arrival, content: str, batches: list[Batch]) -> Batch | None:
    """The newest batch with these bytes."""
    return next((b for b in reversed(batches) if (b.source, b.digest) == (arrival.source, content)), None)


def is_back(arrival: Arrival, twin: Batch, batches: list[Batch], keyed: bool) -> bool:
    """Whether known content is news again, since other files may have changed its rows in between."""
    since = [batch for batch in batches if batch.seq > twin.seq and batch.source == twin.source]
    if not twin.stored or not since:
        return False
    if last := last_namesake(arrival.source, arrival.name, batches):
        return last.digest != twin.digest
    # A file that was moved keeps its time.
    return keyed and twin.modified_ns not in (None, arrival.modified_ns)


def last_namesake(source: str, file: str, batches: list[Batch]) -> Batch | None:
    return next((b for b in reversed(batches) if (b.source, b.file) == (source, file)), None)


def start_of(arrival: Arrival, delivery: Delivery, batches: list[Batch]) -> Batch | None:
    """The last batch of this name, if the file has only grown since."""
    last = last_namesake(arrival.source, arrival.name, batches)
    if last is None or last.size >= delivery.size:
        return None
    return last if content_digest(delivery.path, last.size) == last.digest else None


def dropped_records(batch: Batch, batches: list[Batch]) -> list[range]:
    """The stretches of a grown file, counted in rows and rejects, that came as batches which were dropped."""
    by_id = {other.id: other for other in batches}
    stretches, part = [], by_id.get(batch.extends or "")
    while part:
        before = by_id.get(part.extends or "")
        if part.dropped:
            stretches.append(range(before.rows_read if before else 0, part.rows_read))
        part = before
    return stretches
