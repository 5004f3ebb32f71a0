"""`anollm ui`: Dagster's webserver and daemon, and the review page beside them."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import click

from anollm_pipeline.cli.projects import open_project
from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration import build_definitions
from anollm_pipeline.orchestration.instance import dagster_home, open_instance, tell_dagster
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.refresh import sync_placeholder
from anollm_pipeline.pipeline.review import address
from anollm_pipeline.project import Project
from anollm_pipeline.store.table import Table
from anollm_pipeline.web.listening import address_of, listen

_HOST = "127.0.0.1"


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@click.pass_obj
def ui(folder: Path, port: int) -> None:
    """Start Dagster's UI and daemon on loopback, with the sensors and schedules running.

    The review page starts too, on the next port.
    """
    project = open_project(folder)
    build_definitions(project.file)  # a mistake reads better here than in the UI
    listen(_HOST, port).close()
    _start_review_page(project, port + 1)
    home = dagster_home(project)
    # So that the first page is right before any sensor has ticked.
    for table in project.tables.keys() - project.mistakes:
        with (opened := Table(project, table)).locked_if_free():
            tell_dagster(opened)
        with open_instance(project) as instance:
            sync_placeholder(instance, Names(project.file, table))
    environment = os.environ | {
        "DAGSTER_HOME": str(home),
        "ANOLLM_PROJECT": str(project.file),
    }
    click.echo(f"Starting the UI at http://{_HOST}:{port}. Sensors and schedules run until you press Ctrl+C.")
    os.chdir(home)  # Dagster would let a .env in the current folder override all of the above
    # `dagster dev` takes this process's place, so that signals reach it and it stops its own children. Its one
    # warning recommends `dg dev`, whose package would hold Dagster at an older release.
    dagster = [sys.executable, "-P", "-W", "ignore::FutureWarning", "-m", "dagster"]
    options = ["--module-name", "anollm_pipeline.definitions", "--host", _HOST, "--port", str(port)]
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's `&` ignores it, and Dagster stops by it alone
    os.execve(sys.executable, [*dagster, "dev", *options, "--log-level", "warning"], environment)


def _start_review_page(project: Project, port: int) -> None:
    """In a process of its own, which ends when its input does. This process, and then Dagster, holds that open."""
    address.public()  # a mistake in it should stop the command, and not just the page
    try:
        listener = listen(_HOST, port)
    except UserError, OverflowError:
        click.echo(f"Port {port} cannot be used, so the review page takes another.")
        listener = listen(_HOST, 0)
    page_input, held = os.pipe()
    os.set_inheritable(held, True)
    with listener:
        address.remember(project, address_of(_HOST, listener))
        anollm = [sys.executable, "-P", "-m", "anollm_pipeline.cli", "--project", str(project.file)]
        command = [*anollm, "serve", "--inherited", str(listener.fileno())]
        subprocess.Popen(command, stdin=page_input, pass_fds=[listener.fileno()])
    os.close(page_input)
