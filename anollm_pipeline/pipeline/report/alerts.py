"""One message to a Slack webhook for each run that flags rows, holds a batch, refuses a model or fails."""

import json
import logging
import os
import urllib.request
from collections.abc import Sequence
from datetime import UTC, datetime
from html import escape
from http.client import HTTPException

from anollm_pipeline.pipeline.report import run_summary
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.store.records import Record, now
from anollm_pipeline.store.table import Table

_TIMEOUT_SECONDS = 10

log = logging.getLogger(__name__)


class _Reported(Record, frozen=True):
    until: datetime = datetime.min.replace(tzinfo=UTC)


def send(table: Table, failures: Sequence[str] = ()) -> None:
    """Tell all that is untold: what a killed run found, or a webhook missed, goes with the next message."""
    told, time = _Reported.read(table.layout.told) or _Reported(), now()
    untold = run_summary.since(table, told.until)
    address = os.environ.get(table.settings.webhook_env)
    if address and (failures or untold.calls_for_someone):
        lines = [*failures, *run_summary.sentences(table, untold)]
        if table.settings.show_values:
            lines += [f"• {line.reason}" for line in read_queue(table, 5).top if line.reason]
        if not _post(
            address, "\n".join([f"anollm, table {table.name}:", *lines]), table.settings.webhook_env
        ):
            return
    if untold.batches or untold.decisions or untold.scorings:
        table.save(_Reported(until=time), table.layout.told)


def _post(address: str, text: str, variable: str) -> bool:
    if not address.startswith(("https://", "http://")):
        log.warning("No alert was sent: %s must hold an http or https address.", variable)
        return False
    body = json.dumps({"text": escape(text, quote=False), "mrkdwn": False}).encode()
    try:
        request = urllib.request.Request(address, body, {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS).close()
    except (OSError, ValueError, HTTPException) as error:
        # The address is a secret, and an error's own text may hold it.
        cause = getattr(error, "code", type(error).__name__)
        log.warning(
            "The webhook in %s did not take the alert (%s). The next run will try again.", variable, cause
        )
        return False
    return True
