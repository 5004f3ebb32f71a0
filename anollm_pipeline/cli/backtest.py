"""`anollm backtest`: what some settings would have found in the stored rows."""

import tomllib
from pathlib import Path
from typing import Any

import click
import pandas as pd

from anollm_pipeline.cli.projects import open_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings.kinds import KINDS
from anollm_pipeline.pipeline.review import backtest as steps


@click.command()
@click.argument("table")
@click.option("--alert-rate", type=float, help="In place of the table's.")
@click.option(
    "--set", "changes", metavar="NAME=VALUE", multiple=True, help="Another setting, as in model.preset=small."
)
@click.option(
    "--period",
    type=click.Choice(list(steps.PERIODS)),
    default="month",
    show_default=True,
    help="What is replayed as one batch. A table with no time goes by its batches.",
)
@click.option(
    "--top", type=click.IntRange(0), default=10, show_default=True, help="How many findings to print."
)
@click.pass_obj
def backtest(
    folder: Path, table: str, alert_rate: float | None, changes: tuple[str, ...], period: str, top: int
) -> None:
    """Replay the stored rows period by period, and show the findings that the settings would have made.

    The settings are those of the project file, but for the options. No verdict acts, and nothing is stored.
    """
    opened = open_table(folder, table)
    given = dict(map(_setting, changes)) | ({} if alert_rate is None else {"alert_rate": alert_rate})
    periods = list(steps.backtest(opened, steps.with_changes(opened.settings, given), period))

    width = max(len(each.name) for each in periods) + 2
    headings = ("rows", "findings", "of rows", "flagged", *KINDS)
    say(f"{'period':{width}}" + "".join(f"{heading:>10}" for heading in headings), bold=True)
    for each in periods:
        kinds = each.findings["kind"].value_counts().reindex(list(KINDS), fill_value=0)
        figures = (
            f"{each.rows:10,}{len(each.findings):10,}{len(each.findings) / each.rows:10.2%}{each.flagged:10,}"
        )
        say(f"{each.name:{width}}{figures}" + "".join(f"{number:10,}" for number in kinds))
    for name, verdict in ("confirmed", "confirmed as anomalies"), ("cleared", "cleared"):
        flagged, rows = map(sum, zip(*(getattr(each, name) for each in periods), strict=True))
        if rows:
            say(f"Of the {rows:,} rows that were {verdict}, it flags {flagged:,}.")
    found = pd.concat([each.findings.assign(period=each.name) for each in periods])
    if top and len(found):
        say()
        say("The worst findings:", bold=True)
    for worst in found.nlargest(top, "priority").itertuples():
        say(f"{worst.period:{width}}{worst.priority:3.0f}  {worst.kind:9}  {worst.reason}")


def _setting(pair: str) -> tuple[str, Any]:
    """A value is written as in the project file, and text may go without its quotes."""
    name, equals, text = pair.partition("=")
    if not equals:
        raise UserError(f'--set takes NAME=VALUE, as in limits=500, and got "{pair}".')
    try:
        return name.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return name.strip(), text
