"""What stands beside a number: a currency or percent sign, or a unit such as kg that every cell must share."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.numbers import CURRENCY, read_numbers
from anollm_pipeline.columns.text import NO_CELLS, lie_between, matches, sample, to_pandas

_NUMBER = r"[-+]?\d(?:[\d.,' ]*\d)?"
_SPELLINGS = (  # the first of each group stands for the others
    "€ EUR|£ GBP|$ USD US$|¥ JPY 円|₹ INR Rs|₽ RUB руб|₴ UAH грн|₩ KRW 원|CHF Fr|CNY RMB 元|"
    "PLN zł|CZK Kč|HUF Ft|RON lei|BRL R$|CAD C$ CA$|AUD A$ AU$|NZD NZ$|HKD HK$|SGD S$"
)
_SIGNS = {other: group.split()[0] for group in _SPELLINGS.split("|") for other in group.split()}


def signs_beside(cells: pa.Array, values: np.ndarray) -> pd.Series:
    """By position, the currency or percent sign of each cell that has one and was read as a number."""
    if lie_between(cells, ",", "9"):
        return NO_CELLS
    positions = np.flatnonzero(matches(cells, r"[^-\d.,]") & ~np.isnan(values))
    found = pc.extract_regex(cells.take(positions), f"(?P<sign>{CURRENCY}|%)")
    found = found.flatten()[0].dictionary_encode()
    written = pc.utf8_rtrim(pc.utf8_normalize(found.dictionary, "NFKC"), ".").to_pylist()
    signs = pa.array([_SIGNS.get(sign, sign) for sign in written], cells.type).take(found.indices)
    return pd.Series(to_pandas(signs), index=positions).dropna()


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
    beside = rf"(?i)^ *(?:({_NUMBER})\pZ*{word}|{word}\pZ*({_NUMBER})) *$"
    return pc.replace_substring_regex(cells, beside, r"\1\2")
