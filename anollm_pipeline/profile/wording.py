"""Values in a reader's own terms. Each distinct one is formatted once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.text import TEXT, to_pandas
from anollm_pipeline.profile.cells import Cells

CUT_MARK = " […]"
_SHOWN_CHARACTERS = 120
_YEARS = 1900, 2100
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def cut(texts: pd.Series, length: int = _SHOWN_CHARACTERS) -> pd.Series:
    """Shorten long texts, and mark them as cut."""
    long = texts.str.len() > length
    return texts.mask(long, texts.str.slice(0, length) + CUT_MARK) if long.any() else texts


def quoted(texts: Any) -> Any:
    return '"' + texts + '"'


def together(*parts: pd.Series | str) -> pd.Series:
    """As `+` would join them, but in one pass."""
    texts = (
        pa.scalar(part, TEXT) if isinstance(part, str) else pa.array(part, TEXT) for part in (*parts, "")
    )
    return pd.Series(to_pandas(pc.binary_join_element_wise(*texts)))


def only_where(is_wanted: np.ndarray, text: str) -> pd.Series:
    """The text, or else an empty one."""
    return _spread(["", text], is_wanted.astype(np.int8))


def each(values: Any, write: Callable[[Any], str]) -> pd.Series:
    codes, distinct = pd.factorize(values)
    return _spread(list(map(write, distinct.tolist())), codes)


def numbers(values: np.ndarray, whole: bool = False) -> pd.Series:
    """With two decimals, unless the column holds whole numbers. Whole ones that could be years get no comma."""
    codes, distinct = pd.factorize(np.asarray(values, dtype=float) + 0.0)
    size, within = np.abs(distinct), distinct.clip(-1e15, 1e15)
    is_whole = (within == within.round()) & whole
    cases = {
        ".6g": size >= 1e15,
        ".0f": is_whole & (_YEARS[0] <= distinct) & (distinct <= _YEARS[1]),
        ",.0f": is_whole,
        ",.2f": np.isclose(within, within.round(2), rtol=1e-12, atol=0),
        ",.7g": size < 1e5,
    }
    formats = np.array([*cases, ",.15g"], object)[np.select(list(cases.values()), range(len(cases)), -1)]
    return _spread(list(map(format, distinct.tolist(), formats.tolist(), strict=True)), codes)


def ranges(ends: np.ndarray, whole: bool, values: np.ndarray | None = None) -> pd.Series:
    """`20 to 140` for each of `ends` [rows, 2]. Rounding never takes in a row's value that lay outside."""
    rounded = _rounded(ends, whole)
    if values is not None:
        swallowed = (rounded[:, 0] <= values) & (values <= rounded[:, 1])
        inwards = np.sort(np.column_stack([np.ceil(ends[:, 0]), np.floor(ends[:, 1])]) + 0.0)
        rounded = np.where(swallowed[:, None], inwards if whole else _rounded(ends, whole, digits=5), rounded)
    low, high = (numbers(end, whole=True) if whole else each(end, "{:,.12g}".format) for end in rounded.T)
    texts, is_point = together(low, " to ", high), low == high
    return texts.mask(is_point, numbers(rounded[:, 0], whole)) if is_point.any() else texts


def duration(seconds: float, whole_days: bool = False) -> str:
    units = _UNITS[:1] if whole_days else _UNITS
    unit, length = next((pair for pair in units if abs(seconds) >= 2 * pair[1]), units[-1])
    count = round(seconds / length)
    return f"{count:,} {unit.removesuffix('s') if count == 1 else unit}"


def gap(seconds: float, since: str | None) -> str:
    return f"{duration(abs(seconds), whole_days=seconds % 86400 == 0)} {'before' if seconds < 0 else 'after'} {since}"


def times(values: pd.Series) -> pd.Series:
    return each(values.to_numpy("datetime64[s]"), lambda at: at.isoformat(" ").removesuffix(" 00:00:00"))


def shown(cells: Cells, column: str, positions: np.ndarray, whole: bool = False) -> pd.Series:
    """Some cells of a column as text, with no quotes."""
    values = cells[column].iloc[positions].reset_index(drop=True)
    if values.dtype == "str":
        return cut(values)
    return times(values) if values.dtype.kind == "M" else numbers(values.to_numpy(), whole)


def _spread(texts: list[str], codes: np.ndarray) -> pd.Series:
    return pd.Series(to_pandas(pa.array(texts, TEXT).take(pa.array(codes, mask=codes < 0))))


def _rounded(ends: np.ndarray, whole: bool, digits: int = 2) -> np.ndarray:
    """A range [rows, 2] to some significant digits, or to as many more as tell its ends apart."""
    width = ends[:, 1:] - ends[:, :1]
    size = np.minimum(np.abs(ends), width)
    exact = ~(size > 0)
    step = 10 ** (np.floor(np.log10(np.where(exact, 1, np.maximum(size, width / 1000)))) + 1 - digits)
    rounded = np.where(exact, ends, np.round(ends / step) * step)
    return (rounded.round() if whole else rounded) + 0.0
