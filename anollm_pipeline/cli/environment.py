"""A project's .env, which every command reads alike."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dotenv import dotenv_values


@contextmanager
def project_environment(project: Path) -> Iterator[None]:
    """Variables that are set already win. `project` is its folder or its file."""
    file = (project.parent if project.is_file() else project) / ".env"
    added = {name: value for name, value in dotenv_values(file).items() if value and name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
