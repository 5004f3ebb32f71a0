"""The `anollm` command. A command's module is imported only when it is called, so that each starts quickly."""

import logging
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from anollm_pipeline.cli.collector import collect_less_often
from anollm_pipeline.cli.environment import project_environment
from anollm_pipeline.cli.terminal import printable
from anollm_pipeline.errors import is_foreseen

# In the order of use. Each is the function of its name in the module of its name.
_COMMANDS = {
    "demo": "Run the pipeline on a synthetic table of expenses.",
    "init": "Add a table that learns from some files.",
    "run": "Take in new files, train if that is due, and score.",
    "ui": "Start Dagster's UI and daemon, and the review page.",
    "serve": "Serve the review page.",
    "reviewers": "Make and revoke personal links to the review page.",
    "queue": "Show the findings that await a verdict, worst first.",
    "review": "Record verdicts.",
    "report": "Write a month's findings and verdicts as one HTML page.",
    "sql": "Query the warehouse.",
    "models": "List a table's models and their quality.",
    "rollback": "Make an earlier model live.",
    "rescore": "Score batches again with the live model.",
    "backtest": "Show what some settings would have found in the stored rows.",
    "publish": "Write what has changed to your database.",
    "drop": "Remove a batch for good.",
    "scan": "Score one file, with no project.",
    "bench": "Compare detectors on labelled files.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            error.show()
            ctx.exit(1)  # as for any other mistake, where click would exit with 2
        except BrokenPipeError:  # click ends quietly on it
            raise
        except Exception as error:
            if not is_foreseen(error):
                raise
            raise click.ClickException("\n".join(map(printable, str(error).splitlines()))) from None


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)  # a progress bar may have replaced the stream


_HANDLER = _ToStderr()


@click.group(cls=_Commands)
@click.option(
    "--project",
    type=click.Path(path_type=Path),
    metavar="DIR",
    default=".",
    help="The project's folder.  [default: the current one]",
)
@click.version_option(package_name="anollm-pipeline")
@click.pass_context
def main(context: click.Context, project: Path) -> None:
    """Learn a table's normal rows, then say which new rows look wrong and why."""
    collect_less_often()
    context.obj = project
    context.with_resource(project_environment(project))
    log = logging.getLogger("anollm_pipeline")
    log.addHandler(_HANDLER)
    log.setLevel(logging.INFO)
