"""Brings a table that an earlier release stored up to the present format, one format at a time.

Each step publishes whole files and can be repeated, and the version is raised last. So after a kill the next
command starts that format's steps again. No step changes a stored score.
"""

import json
import logging
from importlib import import_module

from anollm_pipeline.store.layout import FORMAT_VERSION
from anollm_pipeline.store.table import Table

log = logging.getLogger(__name__)


def upgrade(table: Table) -> None:
    if table.format_version() == FORMAT_VERSION:
        return
    with table.lock:
        if table.format_version() == FORMAT_VERSION:  # another process got there first
            return
        log.info("%s: upgrading the stored table to format %d.", table.name, FORMAT_VERSION)
        table.work.recover()
        for version in range(table.format_version(), FORMAT_VERSION):
            import_module(f"{__name__}.format_{version}").upgrade(table)  # which needs pandas
            table.work.write(table.layout.format, json.dumps({"version": version + 1}))
