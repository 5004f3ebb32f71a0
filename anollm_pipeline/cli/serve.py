"""`anollm serve`: the review page."""

import socket
from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_project
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.pipeline.publish.follow import publishing_verdicts
from anollm_pipeline.pipeline.review import address
from anollm_pipeline.project import Project
from anollm_pipeline.web.guard import is_loopback
from anollm_pipeline.web.links import PRINTED_DAYS, with_token
from anollm_pipeline.web.listening import listen
from anollm_pipeline.web.server import Server


@click.command()
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Beyond loopback, only personal links work."
)
@click.option("--port", type=click.IntRange(0, 65535), default=address.DEFAULT_PORT, show_default=True)
# A socket from `anollm ui`, with which the page also ends.
@click.option("--inherited", type=int, hidden=True)
@click.pass_obj
def serve(folder: Path, host: str, port: int, inherited: int | None) -> None:
    """Serve the review page, on which people see findings and give verdicts."""
    project = open_project(folder)
    with listen(host, port) if inherited is None else socket.socket(fileno=inherited) as listener:
        server = Server(project, host, listener)
        if address.remember(project, server.address):
            for table in project.tables:  # whose pages link to it
                server.tables.changed(table)
        _announce(project, server)
        if inherited is not None:
            server.stop_when_input_ends()
        with publishing_verdicts(project.file):
            server.run()


def _announce(project: Project, server: Server) -> None:
    access = server.access
    if access.printed:
        token, user = access.printed
        say(f"The review page is at {with_token(server.address, token)}")
        say(f"That link signs verdicts as {user}, and works for {PRINTED_DAYS} days, after a restart too.")
    else:
        say(f"The review page is at {access.public or server.address} until you press Ctrl+C.")
    if not (access.printed or access.links.all()):
        say("Nobody has a link to it yet.")
    say(f"To give someone a link of their own: {command(project)} reviewers add NAME")
    if not is_loopback(access.host) and not (access.public or "").startswith("https:"):
        say(
            f"Warning: rows and links cross the network unencrypted. Put TLS in front, and set {address.VARIABLE}."
        )
