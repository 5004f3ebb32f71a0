"""Where reviewers find the review page. An address from here holds no token, so it is fit for an alert."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from anollm_pipeline.errors import UserError
from anollm_pipeline.project import Project
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.table import Table

VARIABLE = "ANOLLM_REVIEW_URL"
DEFAULT_PORT = 3001


def folder(project: Project) -> Path:
    """For what the review page keeps. It stays out of git."""
    path = project.warehouse / "review"
    if not (path / ".gitignore").exists():
        with shared_work(project.warehouse) as work:
            work.write(path / ".gitignore", "*\n")
    return path


def public() -> str | None:
    """The address that a team has given the page, such as that of a proxy in front of it."""
    if not (given := os.environ.get(VARIABLE, "").strip()):
        return None
    try:
        parts = urlsplit(given.lower())
        port = "" if parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme)) else f":{parts.port}"
    except ValueError:
        parts, port = urlsplit(""), ""
    host, more = parts.hostname, parts.path.strip("/") or parts.query or parts.fragment or parts.username
    if parts.scheme not in ("http", "https") or not host or more:
        raise UserError(f"{VARIABLE} must be an address with no path, such as https://review.example.com.")
    return f"{parts.scheme}://{in_url(host)}{port}"


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def remember(project: Project, address: str) -> bool:
    """Where the page is being served, for the links that runs make. Returns whether that is news."""
    if is_new := address != _last_served(project):
        file = folder(project) / "address"
        with shared_work(project.warehouse) as work:
            work.write(file, address)
    return is_new


def of_project(project: Project) -> str:
    try:
        return public() or _last_served(project)
    except UserError:  # `serve` reports it, and it must not stop an alert
        return _last_served(project)


def inbox(table: Table) -> str:
    return f"{of_project(table.project)}/{table.name}/"


def _last_served(project: Project) -> str:
    try:
        return (project.warehouse / "review" / "address").read_text(encoding="utf-8")
    except FileNotFoundError:
        return f"http://127.0.0.1:{DEFAULT_PORT}"
