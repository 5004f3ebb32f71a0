"""How a command gets at its project."""

import shlex
from pathlib import Path

from anollm_pipeline.project import Project
from anollm_pipeline.store import warehouse
from anollm_pipeline.store.table import Table


def open_project(folder: Path) -> Project:
    """With its views repaired, if the folder has moved, and with a record of any night that was killed."""
    project = Project.load(folder)
    warehouse.prepare(project)
    for name in project.tables.keys() - project.mistakes:
        if (table := Table(project, name)).layout.running.exists():
            from anollm_pipeline.pipeline import night  # and the sources, which most commands do without

            night.note_death(table)
    return project


def open_table(folder: Path, name: str) -> Table:
    table = Table(open_project(folder), name)
    warehouse.check_rules_fit(table)
    return table


def command(project: Project) -> str:
    """The start of a command that can be pasted in the current folder."""
    return "anollm" if project.root == Path.cwd() else f"anollm --project {shlex.quote(shown(project.root))}"


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
