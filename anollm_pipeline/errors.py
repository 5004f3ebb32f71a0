"""The one error for a mistake that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Its message gives the cause and the fix. The command line prints it with no traceback."""


def is_foreseen(error: BaseException) -> bool:
    """Whether its message says all: a mistake, or a fault of the disk, for which DuckDB has a class of its own."""
    return isinstance(error, UserError | OSError) or type(error).__name__ == "IOException"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, which names the nearest known name."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
