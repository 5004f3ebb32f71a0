"""Keeps secrets, which come from the environment, out of errors and logs."""

import logging
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn
from urllib.parse import quote, quote_plus


def redact(text: str, secrets: Iterable[str]) -> str:
    """With *** for each secret, as it is written or as a URL would spell it."""
    forms = {
        form for secret in secrets if secret for form in (secret, quote(secret, safe=""), quote_plus(secret))
    }
    longest_first = sorted(forms, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), "***", text) if forms else text


def raise_unchained(error: BaseException, cause: BaseException | None = None) -> NoReturn:
    """`from None` only hides the error that is being handled, and Dagster shows it all the same."""
    try:
        raise error from cause
    finally:
        error.__context__ = None


@contextmanager
def silenced_logs(packages: Container[str]) -> Iterator[None]:
    """For the loggers that those packages have made so far, whose lines may quote a secret or a cell."""

    def passes(_: logging.LogRecord) -> bool:  # each block has its own, as threads may overlap
        return False

    names = [name for name in list(logging.root.manager.loggerDict) if name.split(".")[0] in packages]
    for name in names:
        logging.getLogger(name).addFilter(passes)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(passes)
