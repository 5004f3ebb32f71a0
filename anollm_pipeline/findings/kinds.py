"""Every kind of finding, with all that the rest of the package needs to know of it."""

from collections.abc import Callable
from typing import NamedTuple


class Kind(NamedTuple):
    title: str
    meaning: str
    # It says that its rows are unlike the history. So a verdict teaches the model, and `normal` holds for later rows.
    teaches: bool = False
    is_per_row: bool = False  # each of its rows has a reason of its own
    is_named: bool = False  # a row may be in several of this kind, which their causes tell apart
    grows: bool = False  # a later batch's finding with the same cause is the same finding
    folds_into: tuple[str, ...] = ()
    folds_at: float = 1  # the share of its rows that findings of those kinds must have


KINDS = {
    "row": Kind(
        "Odd row",
        "The row is unlike the normal rows.",
        teaches=True,
        is_per_row=True,
        folds_into=("split", "duplicate", "burst", "change", "rule"),
    ),
    "check": Kind(
        "Failed check",
        "It breaks something that holds in the normal rows.",
        teaches=True,
        is_per_row=True,
        folds_into=("rule",),
    ),
    "rule": Kind("Rule", "It meets one of your rules.", is_named=True),
    "change": Kind("Change", "Many rows depart from the past in the same way.", teaches=True, is_named=True),
    "duplicate": Kind("Duplicate", "It may have been paid twice.", folds_into=("split",)),
    "split": Kind(
        "Split payment",
        "One purchase may have been split to stay under a limit.",
        folds_into=("change",),
        folds_at=0.5,
    ),
    "burst": Kind(
        "Burst",
        "There is far more activity than is usual for this party.",
        is_named=True,
        folds_into=("split", "duplicate", "change", "burst"),  # a card's burst is often its merchant's too
        folds_at=0.5,
    ),
}


def names(test: Callable[[Kind], bool]) -> list[str]:
    return [name for name, kind in KINDS.items() if test(kind)]
