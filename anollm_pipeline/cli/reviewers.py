"""`anollm reviewers`: personal links to the review page."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_project
from anollm_pipeline.cli.terminal import print_table, say
from anollm_pipeline.pipeline.review import address
from anollm_pipeline.web.links import Links, with_token


@click.group(invoke_without_command=True)
@click.pass_context
def reviewers(context: click.Context) -> None:
    """List who has a personal link to the review page. Verdicts that are given through one carry its name."""
    if context.invoked_subcommand:
        return
    project = open_project(context.obj)
    if links := Links(project).all():
        print_table(["reviewer", "link made"], [(link.reviewer, f"{link.made_at:%F}") for link in links])
    else:
        say(f"Nobody has a link. To make one: {command(project)} reviewers add NAME")


@reviewers.command()
@click.argument("name")
@click.pass_obj
def add(folder: Path, name: str) -> None:
    """Print a new link for NAME. Any link that they had before stops working."""
    project = open_project(folder)
    base = address.public() or address.of_project(project)
    token, replaces = Links(project).add(name)
    say(with_token(base, token))
    say(f"Send it to {name} alone. It is not stored, so it cannot be shown again.", err=True)
    if replaces:
        say("Their earlier link no longer works.", err=True)


@reviewers.command()
@click.argument("name")
@click.pass_obj
def revoke(folder: Path, name: str) -> None:
    """Stop NAME's link at once. Their verdicts stay."""
    Links(open_project(folder)).revoke(name)
    say(f"The link of {name} no longer works.")
