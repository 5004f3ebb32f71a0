"""What was last published, as far as the warehouse knows. Asking needs no connection."""

import socket
import uuid
from datetime import datetime, timedelta
from typing import Self

from anollm_pipeline.store.records import Record, digest, now
from anollm_pipeline.store.table import Table

_RETRY_PAUSE = timedelta(minutes=15)


class _Home(Record, frozen=True):
    """Tells a warehouse from its copies. A move keeps the inode, and a restore from a backup keeps the address."""

    inode: int
    address: str  # a digest of the host and the path

    @classmethod
    def of(cls, table: Table) -> Self:
        path = table.layout.path.resolve()
        return cls(inode=path.stat().st_ino, address=digest(socket.gethostname(), path))

    def is_same(self, other: _Home) -> bool:
        return self.inode == other.inode or self.address == other.address


class Status(Record, frozen=True):
    owner: str  # marks the tables that this warehouse made
    home: _Home | None = None  # where it lay when it last published
    fingerprint: str | None = None  # of what was last published in full
    tables: tuple[str, ...] = ()  # their names in the database
    fault: str | None = None  # why the last try failed, if it did
    tried_at: datetime | None = None


def read_status(table: Table) -> Status | None:
    """None in a copy, which has published nothing itself."""
    status = Status.read(table.layout.published) if table.settings.publish else None
    return None if status and status.home and not status.home.is_same(_Home.of(table)) else status


def ensure_status(table: Table) -> Status:
    """The owner is on disk before any table is made in its name."""
    status, home = read_status(table) or Status(owner=uuid.uuid4().hex[:12]), _Home.of(table)
    if status.home != home:
        table.save(status := status.but(home=home), table.layout.published)
    return status


def fingerprint(table: Table) -> str:
    """Changes whenever there may be something to publish."""
    scorings = [(scoring.batch, scoring.scored_at, scoring.rows) for scoring in table.scorings()]
    log = table.layout.verdicts.stat()
    return digest(scorings, log.st_size, log.st_mtime_ns, table.settings.publish, table.settings.key)


def is_due(table: Table) -> bool:
    """For those who ask often, so after a failure it is false for a while."""
    if not (table.settings.publish and table.typing()):
        return False
    status = read_status(table)
    if status and status.fault and status.tried_at:
        return abs(now() - status.tried_at) >= _RETRY_PAUSE
    return not status or status.fingerprint != fingerprint(table)


def occasion(table: Table) -> str | None:
    """None if nothing is due. It also changes with the time, so a run that was killed is followed by another."""
    period = int(now().timestamp() // _RETRY_PAUSE.total_seconds())
    return digest(fingerprint(table), read_status(table), period) if is_due(table) else None
