"""A unit that a column writes beside every number, as in 12.5 kg. A cell in another unit is unreadable."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.numbers import read_numbers
from anollm_pipeline.columns.text import sample

_NUMBER = r"[-+]?\d(?:[\d.,' ]*\d)?"


def unit_of(cells: pa.Array) -> str | None:
    """The word before or after nearly every number, unless it is one that numbers are read with anyway."""
    some = sample(cells.drop_null(), 200)
    if not len(some) or np.isnan(read_numbers(some)).mean() < 0.9:
        return None
    around = pc.utf8_trim_whitespace(pc.replace_substring_regex(some, f"^ *{_NUMBER}|{_NUMBER} *$", ""))
    unit, count = max(pc.value_counts(around).to_pylist(), key=lambda found: found["counts"]).values()
    unchanged = pc.index(some, unit).as_py() >= 0
    if count < 0.9 * len(some) or unchanged or not re.fullmatch(r"[^\d\s]{1,8}", unit):
        return None
    return unit if np.isnan(read_numbers(without_unit(some, unit))).mean() < 0.5 else None


def without_unit(cells: pa.Array, unit: str | None) -> pa.Array:
    if unit is None:
        return cells
    word = "".join(f"\\x{{{ord(character):x}}}" for character in unit)
    return pc.replace_substring_regex(
        cells, rf"(?i)^ *(?:({_NUMBER})\pZ*{word}|{word}\pZ*({_NUMBER})) *$", r"\1\2"
    )
