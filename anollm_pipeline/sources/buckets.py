"""A prefix, object or glob in a bucket, or anywhere else that fsspec reaches. An object is known by its version."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from glob import has_magic
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from anollm_pipeline.files.options import is_junk
from anollm_pipeline.sources import background
from anollm_pipeline.sources.filesystems import opened
from anollm_pipeline.sources.folders import content_digest, lies_inside
from anollm_pipeline.sources.protocol import Arrival, Delivery, Problems, StillChanging, Unreadable
from anollm_pipeline.store.records import Source

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_Info = dict[str, Any]
# Each file system has its own names. S3's version id is left out, since its listings do not give it.
_VERSIONS = ("ETag", "generation", "etag")
_TIMES = ("LastModified", "Last-Modified", "updated", "last_modified", "mtime", "modify", "created")
_UNKNOWN_SIZE = -1  # of a page that a web server makes as it goes


@dataclass(frozen=True)
class Object(Arrival):
    size: int
    place: str
    path: str  # as its file system names it
    tag: str

    def __str__(self) -> str:
        """Its URL. A bucket is part of the path, and a host is not."""
        if _is_web(self.place):
            return self.path
        scheme, host = re.findall("^(.*?)://([^/]*)", self.place)[0]
        return f"{scheme}://{host}/{self.path.removeprefix(f'{host}/').lstrip('/')}"

    def version(self) -> tuple[object, ...]:
        return str(self), self.tag

    @property
    def may_change_unmarked(self) -> bool:
        """A web server's time is in whole seconds, if it gives one, and its ETag is often made of no more."""
        return _is_web(self.place)

    def quiet_seconds(self) -> float:
        return max(time.time() - self.modified_ns / 1e9, 0)

    @contextmanager
    def fetch(self, folder: Path) -> Iterator[Delivery]:
        """Its version is asked for afterwards, since a download in parts could otherwise mix two."""
        copy = folder / PurePosixPath(self.name).name[-60:]  # a key may be longer than a file's name can
        with opened(self.place) as (files, _):
            try:
                files.get_file(self.path, str(copy))
                after = files.info(self.path)
            except FileNotFoundError:
                raise StillChanging from None
            except PermissionError:
                raise Unreadable(
                    f"{self} cannot be downloaded. Check that it may be read, and is not archived."
                ) from None
        size = copy.stat().st_size
        if self.size != _UNKNOWN_SIZE and (_tag(after), size) != (self.tag, self.size):
            raise StillChanging
        yield Delivery(copy, size, content_digest(copy, size))


@dataclass(frozen=True, eq=False)
class Bucket:
    source: Source
    place: str
    others: list[str]  # the URLs of the table's other source

    def listing(self) -> list[Arrival]:
        background.LISTINGS.pop(self._name, None)  # which would be older than this one
        return self._list()

    def quick_listing(self) -> list[Arrival]:
        return background.LISTINGS.setdefault(self._name, background.BackgroundListing()).latest(self._list)

    def problems(self) -> Problems:
        return {}  # a listing raises them

    @property
    def _name(self) -> tuple[str, ...]:
        return self.source, self.place, *self.others

    def _list(self) -> list[Arrival]:
        """Without the other source's objects, if it lies inside this one."""
        inner = [url for url in self.others if lies_inside(PurePosixPath(url), PurePosixPath(self.place))]
        with opened(self.place) as (files, pattern):
            ours, theirs = _matcher(pattern), [_matcher(files._strip_protocol(url)) for url in inner]
            root = "/".join(takewhile(lambda part: not has_magic(part), pattern.split("/")))
            found: list[Arrival] = []
            for info in _under(files, root, deep=not _is_one_level(root, pattern)):
                path = info["name"]
                name = path[len(root) :].lstrip("/") or PurePosixPath(path).name
                is_data = info["type"] == "file" and not path.endswith("/")
                is_ours = ours.match(path) and not any(other.match(path) for other in theirs)
                if is_data and is_ours and not any(map(is_junk, name.split("/"))):
                    # A web server's index gives only names.
                    found.append(self._object(name, files.info(path) if info["size"] is None else info))
        return found

    def _object(self, name: str, info: _Info) -> Object:
        size = _UNKNOWN_SIZE if info["size"] is None else info["size"]
        return Object(self.source, name, size, _modified_ns(info), self.place, info["name"], _tag(info))


def _is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _matcher(pattern: str) -> re.Pattern[str]:
    """As on a disk, a glob names files, and a folder stands for all that is under it."""
    from fsspec.utils import glob_translate

    return re.compile(glob_translate(pattern) if has_magic(pattern) else rf"{re.escape(pattern)}(/|\Z)")


def _is_one_level(root: str, pattern: str) -> bool:
    rest = pattern[len(root) :].lstrip("/")
    return bool(rest) and "/" not in rest and "**" not in rest


def _under(files: AbstractFileSystem, root: str, deep: bool) -> list[_Info]:
    """fsspec's own `glob` would take a refusal, or a bucket that does not exist, for an empty listing."""
    try:
        if deep and (found := files.find(root, detail=True)):
            return [info or files.info(path) for path, info in found.items()]
    except PermissionError:
        # With nothing under a prefix, `find` asks for an object of that name, which lies outside the prefix.
        if _directly_under(files, root):
            raise
        return []
    return _directly_under(files, root)


def _directly_under(files: AbstractFileSystem, root: str) -> list[_Info]:
    with suppress(FileNotFoundError):
        return files.ls(root, detail=True)
    # A prefix exists only while it has objects, but the bucket must. Keys for a prefix may not be told more.
    with suppress(PermissionError):
        files.info(root if _is_web(root) else re.findall("^/?[^/]*", root)[0])
    return []


def _tag(info: _Info) -> str:
    return next((str(info[name]).strip('"') for name in _VERSIONS if info.get(name)), None) or str(
        _modified_ns(info)
    )


def _modified_ns(info: _Info) -> int:
    """0 where a file system does not say."""
    given = next((info[name] for name in _TIMES if info.get(name)), 0)
    if isinstance(given, str):
        given = re.sub(r"^(\d{8})(\d{6}.*)", r"\1T\2Z", given)  # FTP's is all digits
        try:
            given = parsedate_to_datetime(given) if given.endswith("GMT") else datetime.fromisoformat(given)
        except ValueError:
            return 0
    return round((given.timestamp() if isinstance(given, datetime) else given) * 1e6) * 1000
