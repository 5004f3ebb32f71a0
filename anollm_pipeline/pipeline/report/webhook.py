"""Posts a message to a Slack or Teams webhook. Its address is a secret, so no log line holds it."""

import time
from collections.abc import Sequence
from html import escape, unescape
from typing import Any

import requests

_TIMEOUT_SECONDS = 10
_ATTEMPTS = 3
_LONGEST_WAIT_SECONDS = 10  # a longer Retry-After is left to the next run
_MOST_CHARACTERS = 3500  # Slack advises at most 4,000
_MOST_IN_A_LINE = 700


def post(address: str, lines: Sequence[str], link: str | None = None) -> str | None:
    """Returns why the message was not delivered, or None if it was. The lines name the `link` too."""
    if not address.startswith(("https://", "http://")):
        return "it must hold an http or https address"
    text = _text(lines)
    body: dict[str, Any] = {"text": text, "mrkdwn": False}
    if "/paths/invoke" in address.partition("?")[0]:  # Teams has several hosts, and this path on all of them
        body |= _as_card(unescape(text), link)
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            # Slack redirects a wrong address to a web page, whose 200 would pass for a delivery.
            with requests.post(
                address, json=body, timeout=_TIMEOUT_SECONDS, allow_redirects=False, stream=True
            ) as reply:
                status, wait = reply.status_code, reply.headers.get("Retry-After", "1")
        except (requests.RequestException, ValueError) as error:
            return f"it did not answer ({type(error).__name__})"
        if status != 429 or not attempts_left or not wait.isdecimal() or int(wait) > _LONGEST_WAIT_SECONDS:
            break
        time.sleep(int(wait))
    if 200 <= status < 300:
        return None
    if status == 429 or status >= 500:
        return f"it is busy or down ({status})"
    return f"it refused the message ({status}), so the address is wrong or has been revoked"


def _as_card(text: str, link: str | None) -> dict[str, Any]:
    """A Teams workflow answers 202 to anything, and shows only an Adaptive Card. A TextRun holds no Markdown."""
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": [
            {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}
            for line in text.split("\n")
        ],
        "actions": [{"type": "Action.OpenUrl", "title": "Review the findings", "url": link}] if link else [],
    }
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


def _text(lines: Sequence[str]) -> str:
    """A file's name can neither add a line nor mention a channel."""
    shown: list[str] = []
    for line in lines:
        line = " ".join(line.split())
        if len(line) > _MOST_IN_A_LINE:  # the fix is at the end
            line = f"{line[: _MOST_IN_A_LINE // 2]} ... {line[-_MOST_IN_A_LINE // 2 :]}"
        shown.append(escape(line, quote=False))
        if sum(len(text) + 1 for text in shown) > _MOST_CHARACTERS:
            shown[-1] = (
                f"There are {len(lines) - len(shown) + 1:,} more lines. `anollm run` lists what lasts."
            )
            break
    return "\n".join(shown)
