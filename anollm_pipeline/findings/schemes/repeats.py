"""Which payments repeat an earlier one, and in what way. Each is compared with a few, since all pairs are too many."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from anollm_pipeline.findings.arrays import is_first, numbered, order_by
from anollm_pipeline.findings.cells import joined
from anollm_pipeline.findings.schemes.ledger import Ledger
from anollm_pipeline.findings.schemes.references import (
    ABSENT,
    DIFFERENT,
    MISTYPED,
    RETYPED,
    SAME,
    SWAPPED,
    References,
)

_NEIGHBOURS = 4  # in time, with which a payment is compared
_OTHER_PARTY = -1  # in place of a likeness


class Way(NamedTuple):
    likeness: int  # of the references
    days: float  # between the two payments, at most
    share: float  # a rough guess at how many true duplicates look so
    words: str


# A payment repeats in the first of these ways that fits.
WAYS = (
    Way(SAME, 0, 1, "the same amount and reference"),
    Way(SAME, np.inf, 1, "the same amount and reference"),
    Way(RETYPED, np.inf, 0.5, "the same amount, and the reference retyped"),
    Way(_OTHER_PARTY, 90, 0.5, "the same amount and reference, but not the same parties"),
    Way(SWAPPED, np.inf, 0.2, "the same amount, and two characters of the reference swapped"),
    Way(MISTYPED, 45, 0.1, "the same amount, and a reference that differs by one character"),
    Way(ABSENT, 3, 1, "the same amount"),
    Way(ABSENT, 14, 0.1, "the same amount"),
    Way(DIFFERENT, 3, 0.01, "the same amount, under another reference"),
)


class Repeats(NamedTuple):
    copy: np.ndarray  # payments, in order
    original: np.ndarray  # for each, the earlier one that it repeats most closely
    way: np.ndarray  # in WAYS


def find_repeats(ledger: Ledger, price: np.ndarray) -> Repeats:
    """`price` numbers the payments by their pair and amount."""
    way, original = np.full(len(ledger), len(WAYS), np.int8), np.zeros(len(ledger), np.int32)
    payments = np.flatnonzero((np.abs(ledger.amount) > 0) & ~ledger.is_refunded).astype(np.int32)
    for earlier, later, likeness in _compared(ledger, price, payments):
        days = ledger.day[later] - ledger.day[earlier]
        fits = [(likeness == each.likeness) & (days <= each.days) for each in WAYS]
        ways = np.select(fits, range(len(WAYS)), len(WAYS))
        # A payment may come twice here, and its best must be written last.
        closer = np.flatnonzero((ways < way[later]) | ((ways == way[later]) & (earlier > original[later])))
        closer = closer[np.argsort(earlier[closer] - (ways[closer] << 32))]
        way[later[closer]], original[later[closer]] = ways[closer], earlier[closer]
    copies = np.flatnonzero(way < len(WAYS))
    return Repeats(copies, original[copies], way[copies])


def _compared(ledger: Ledger, price: np.ndarray, payments: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Earlier and later payments of one amount, with the likeness of their references."""
    payments = payments[_is_shared(numbered(ledger.amount[payments]))]
    cells = ledger.cells("reference", payments)
    if cells.isna().all():
        for one, other in _side_by_side(price[payments], order_by(price[payments])):
            yield payments[one], payments[other], np.full(len(one), ABSENT)
        return
    references = References.of(cells)
    for one, other in _under_one_reference(ledger, payments, references):
        yield payments[one], payments[other], np.full(len(one), _OTHER_PARTY)
    shared = np.flatnonzero(_is_shared(price[payments]))
    payments, references = payments[shared], references.take(shared)
    for one, other in pairs_of_one_price(price[payments], references):
        yield payments[one], payments[other], references.compare(one, other)


def pairs_of_one_price(price: np.ndarray, references: References) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Earlier and later positions that lie side by side in time, or when sorted by reference."""
    in_time = order_by(price)
    for step in range(1, _NEIGHBOURS + 1):
        yield from _side_by_side(price, in_time, step)
    is_crowded = np.bincount(price)[price] > _NEIGHBOURS + 1  # the others have all been compared
    crowded = np.flatnonzero(is_crowded)
    for rank in references.ranks:
        order = crowded[order_by(rank[crowded])]
        yield from _side_by_side(price, order[order_by(price[order])])


def _under_one_reference(
    ledger: Ledger, payments: np.ndarray, references: References
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Such as an invoice that was paid to both of a supplier's numbers.

    A reference that is short, or that a third party uses too, as it would a date, is shared by chance.
    """
    texts = pc.dictionary_encode(references.plain).indices.to_numpy()
    invoice = numbered(joined(texts, ledger.amount[payments].view(np.uint64)))
    users = np.bincount(texts, is_first(joined(texts, ledger.pair[payments])))
    shared = np.flatnonzero(_is_shared(invoice) & (users[texts] == 2))
    shared = shared[references.take(shared).has_digits]
    for one, other in _side_by_side(invoice, shared[order_by(invoice[shared])]):
        differs = ledger.pair[payments[one]] != ledger.pair[payments[other]]
        yield one[differs], other[differs]


def _side_by_side(
    keys: np.ndarray, order: np.ndarray, step: int = 1
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The lower and the higher of the positions that have one key, and lie `step` apart in the order."""
    one, other = order[:-step], order[step:]
    if (same := keys[one] == keys[other]).any():
        yield np.minimum(one, other)[same], np.maximum(one, other)[same]


def _is_shared(numbers: np.ndarray) -> np.ndarray:
    return np.bincount(numbers)[numbers] > 1
