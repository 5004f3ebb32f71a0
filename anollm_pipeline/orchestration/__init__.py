"""The steps as Dagster assets, with their checks, jobs, sensors and schedule."""

import logging
from pathlib import Path

import dagster as dg

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.automation import nightly_schedule, sensors
from anollm_pipeline.orchestration.intake_assets import intake_assets
from anollm_pipeline.orchestration.jobs import jobs
from anollm_pipeline.orchestration.model_assets import model_assets
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.published_asset import published_asset
from anollm_pipeline.orchestration.resource import table_resource
from anollm_pipeline.orchestration.score_assets import score_assets
from anollm_pipeline.orchestration.verdict_asset import verdict_asset
from anollm_pipeline.pipeline.report import alerts
from anollm_pipeline.project import Project
from anollm_pipeline.project import project_file as file_of

__all__ = ["build_definitions"]

log = logging.getLogger(__name__)


def build_definitions(project_file: str | Path = "dagster_project.toml") -> dg.Definitions:
    """Every table of a project, ready for `dg.Definitions.merge`.

    Asset keys start with the table's name, and every other name with `anollm_`.
    """
    with alerts.on_project_error(file_of(project_file)):  # no sensor ticks while the definitions fail to load
        project = Project.load(project_file)
    tables, mistakes = [], []
    for name in project.tables:
        try:
            with alerts.on_project_error(project.file, name):
                tables.append(table_definitions(project, name))
        except UserError as error:  # such as in its schedule. The other tables go on
            mistakes.append(error)
    if mistakes and not tables:
        raise mistakes[0]
    for mistake in [*mistakes, *project.mistakes.values()]:
        log.error("Error: %s", mistake)
    return dg.Definitions.merge(dg.Definitions(), *tables)


def table_definitions(project: Project, table: str) -> dg.Definitions:
    """One with a mistake in its settings has them too, so its sensors report that and see when it is mended."""
    names, settings = Names(project.file, table), project.tables[table]
    own_jobs = jobs(names, publishes=bool(settings.publish))
    return dg.Definitions(
        assets=[
            *intake_assets(names, settings),
            *model_assets(names),
            *score_assets(names),
            verdict_asset(names),
            *([published_asset(names)] if settings.publish else []),
        ],
        jobs=list(own_jobs.values()),
        sensors=sensors(names, own_jobs),
        schedules=[nightly_schedule(names, settings, own_jobs["score"])],
        resources={names.resource: table_resource(names)},
    )
