"""Keeps secrets, which come from the environment, out of errors and logs."""

import logging
import re
from collections.abc import Iterable, Iterator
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
def redacted_logs(packages: Iterable[str], secrets: Iterable[str]) -> Iterator[None]:
    """For the loggers that those packages have made so far. Their tracebacks are left out."""
    packages, secrets = set(packages), list(secrets)

    def clean(record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage(), secrets), None
        record.exc_info = record.exc_text = None
        return True

    names = [name for name in list(logging.root.manager.loggerDict) if name.split(".")[0] in packages]
    for name in names:
        logging.getLogger(name).addFilter(clean)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(clean)
