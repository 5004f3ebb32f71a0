"""Links to the review page. Only a hash of each token is kept, so the file lets nobody in."""

import hashlib
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from filelock import FileLock

from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.pipeline.review import address
from anollm_pipeline.project import Project
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.records import Record, now

PRINTED_DAYS = 30
_LONGEST_NAME = 80


class Link(Record, frozen=True):
    reviewer: str
    sha256: str  # a token has 256 random bits, so it needs no salt and no slow hash
    made_at: datetime


class _Stored(Record, frozen=True):
    links: list[Link]
    printed: tuple[Link, ...] = ()  # by a server on loopback, for the user who started it


def new_token() -> str:
    return secrets.token_urlsafe(32)


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def with_token(base: str, token: str) -> str:
    return f"{base}/?token={token}"


class Links:
    """The file is read at each use, so a link that is revoked stops at once."""

    def __init__(self, project: Project) -> None:
        self._project, self._file = project, address.folder(project) / "links.json"

    def all(self) -> list[Link]:
        """The personal ones."""
        return self._stored().links

    def reviewer(self, token: str, or_printed: bool = False) -> str | None:
        given, stored = hashed(token), self._stored()
        links = [*stored.links, *(_unexpired(stored.printed) if or_printed else [])]
        return next((link.reviewer for link in links if secrets.compare_digest(link.sha256, given)), None)

    def printed(self, user: str) -> str:
        """A new token for the server to print. It is kept so that it outlasts a restart, where that can be done."""
        token = new_token()
        with suppress(OSError), self._lock():
            stored, link = self._stored(), Link(reviewer=user, sha256=hashed(token), made_at=now())
            self._save(stored.but(printed=(*_unexpired(stored.printed), link)))
        return token

    def add(self, name: str) -> tuple[str, bool]:
        """A new token, and whether it replaces an earlier one of this reviewer."""
        name, token = " ".join(name.split()), new_token()
        if not (name and name.isprintable() and len(name) <= _LONGEST_NAME):
            raise UserError(f"Give the reviewer's name, in at most {_LONGEST_NAME} printable characters.")
        with self._lock():
            stored = self._stored()
            others, own = _apart(stored.links, name)
            link = Link(reviewer=own[0].reviewer if own else name, sha256=hashed(token), made_at=now())
            self._save(stored.but(links=[*others, link]))
        return token, bool(own)

    def revoke(self, name: str) -> None:
        """Also the links that were printed for this user before the server last started."""
        with self._lock():
            stored = self._stored()
            left = _Stored(
                links=_apart(stored.links, name)[0], printed=tuple(_apart(stored.printed, name)[0])
            )
            if left == stored:
                known = [link.reviewer for link in stored.links]
                raise UserError(f'"{name}" has no link.{did_you_mean(name, known)}')
            self._save(left)

    def _stored(self) -> _Stored:
        return _Stored.read(self._file) or _Stored(links=[])

    def _lock(self) -> FileLock:
        return FileLock(self._project.warehouse / "locks" / "_links.lock")

    def _save(self, stored: _Stored) -> None:
        with shared_work(self._project.warehouse) as work:
            work.write(self._file, stored.model_dump_json(indent=2))


def _apart(links: Sequence[Link], name: str) -> tuple[list[Link], list[Link]]:
    """Those of other people, and this one's."""
    own = [link for link in links if link.reviewer.casefold() == " ".join(name.split()).casefold()]
    return [link for link in links if link not in own], own


def _unexpired(printed: Sequence[Link]) -> list[Link]:
    return [link for link in printed if now() - link.made_at < timedelta(days=PRINTED_DAYS)]
