"""Reviewers' personal links. Only a hash of each token is kept, so the file lets nobody in."""

import hashlib
import secrets
from datetime import datetime

from filelock import FileLock

from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.pipeline.review import address
from anollm_pipeline.project import Project
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.records import Record, now

_LONGEST_NAME = 80


class Link(Record, frozen=True):
    reviewer: str
    sha256: str  # a token has 256 random bits, so it needs no salt and no slow hash
    made_at: datetime


class _Stored(Record, frozen=True):
    links: list[Link]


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
        stored = _Stored.read(self._file)
        return stored.links if stored else []

    def reviewer(self, token: str) -> str | None:
        given = hashed(token)
        return next(
            (link.reviewer for link in self.all() if secrets.compare_digest(link.sha256, given)), None
        )

    def add(self, name: str) -> tuple[str, bool]:
        """A new token, and whether it replaces an earlier one of this reviewer."""
        name, token = " ".join(name.split()), new_token()
        if not (name and name.isprintable() and len(name) <= _LONGEST_NAME):
            raise UserError(f"Give the reviewer's name, in at most {_LONGEST_NAME} printable characters.")
        with self._lock():
            others, own = self._apart(name)
            link = Link(reviewer=own[0].reviewer if own else name, sha256=hashed(token), made_at=now())
            self._save([*others, link])
        return token, bool(own)

    def revoke(self, name: str) -> None:
        with self._lock():
            others, own = self._apart(" ".join(name.split()))
            if not own:
                raise UserError(f'"{name}" has no link.{did_you_mean(name, [o.reviewer for o in others])}')
            self._save(others)

    def _apart(self, name: str) -> tuple[list[Link], list[Link]]:
        links = self.all()
        own = [link for link in links if link.reviewer.casefold() == name.casefold()]
        return [link for link in links if link not in own], own

    def _lock(self) -> FileLock:
        return FileLock(self._project.warehouse / "locks" / "_links.lock")

    def _save(self, links: list[Link]) -> None:
        with shared_work(self._project.warehouse) as work:
            work.write(self._file, _Stored(links=links).model_dump_json(indent=2))
