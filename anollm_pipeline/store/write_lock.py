"""The table's write lock."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from anollm_pipeline.store import warehouse
from anollm_pipeline.store.drop import finish_drops
from anollm_pipeline.store.table import Table

log = logging.getLogger(__name__)


@contextmanager
def writing(table: Table) -> Iterator[Table]:
    """Wait for the lock and clear up after any writer that died. Afterwards, bring the views up to date."""
    if table.lock.is_locked:  # by this thread, further out
        yield table
        return
    warehouse.prepare(table.project)  # before the lock, since an upgrade takes those of other tables
    warehouse.check_rules_fit(table)
    with table.locked_if_free() as free:
        if not free:
            log.info("%s: waiting for another run to finish.", table.name)
    with table.lock, table.remembering():
        table.work.recover()
        finish_drops(table)
        yield table
        warehouse.prepare(table.project)
