"""Grouping in NumPy. A batch needs hundreds of small groupings, for which pandas costs more than the work."""

import numpy as np
import pandas as pd


def numbered(keys: np.ndarray) -> np.ndarray:
    """For each key a number from 0, in the order in which they first come."""
    return pd.factorize(keys)[0].astype(np.int32)


def order_by(numbers: np.ndarray) -> np.ndarray:
    """A stable argsort of numbers from 0 to 2³¹. Sorting them with their positions is several times as fast."""
    packed = numbers.astype(np.int64) << 32 | np.arange(len(numbers))
    packed.sort()
    return packed.astype(np.int32)


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """A mask of the places where any of the keys differs from the one before."""
    starts = np.arange(len(keys[0])) == 0
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def place_in_run(starts: np.ndarray) -> np.ndarray:
    """From 0, given the mask of `run_starts`."""
    places = np.arange(len(starts), dtype=np.int32)
    return places - np.maximum.accumulate(places * starts)


def is_first(keys: np.ndarray) -> np.ndarray:
    """A mask of the places where each key first comes."""
    return run_starts(np.maximum.accumulate(numbered(keys)))


def groups_of(keys: np.ndarray) -> list[np.ndarray]:
    """The positions of each key, in the order in which they first come."""
    numbers = numbered(keys)
    return np.split(order_by(numbers), np.cumsum(np.bincount(numbers)))[:-1]


def sum_by(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """At each place, the sum of the values that have its key."""
    numbers = numbered(keys)
    return np.bincount(numbers, values)[numbers]


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The positions of several ranges, one after another."""
    return np.repeat(starts + lengths - lengths.cumsum(), lengths) + np.arange(lengths.sum())
