"""A number as a short label: Equation 1 of the AnoLLM paper, and the four binnings it is compared with."""

from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.profile.cells import LARGEST
from anollm_pipeline.settings import Binning

BIN_WIDTH = 0.1  # in standard deviations
_TENTHS = range(1, 11)
_LABELS = {
    "equal_width": [f"{tenth / 10:.1f}" for tenth in _TENTHS],
    "quantile": [f"the {tenth}0th percentile" for tenth in _TENTHS],
    "language": [
        *("minimal", "slight", "moderate", "noticeable", "considerable"),
        *("significant", "substantial", "major", "extensive", "maximum"),
    ],
}
_MANYFOLD = 4  # a 90th percentile over the median
_LEAST_DEVIATION = 0.25  # of the plain one. Where most values are near zero, the rest are still normal
_LAST_BIN = 1e6  # keeps a label short, and a squared loss within float32


class NumberBins(BaseModel, frozen=True):
    binning: Binning
    low: float  # the training range
    high: float
    whole: bool  # every training value was a whole number
    log_unit: float | None = None  # where a signed log turns from linear to logarithmic
    mean: float = 0
    deviation: float = 1
    edges: list[float] = []

    @classmethod
    def fit(cls, values: np.ndarray, binning: Binning, robust: bool, log_unit: float | None = None) -> Self:
        """`robust` departs from the paper: it takes logs of a skewed column and discounts wild values."""
        values = values[~np.isnan(values)].clip(-LARGEST, LARGEST)
        if not len(values):
            values = np.zeros(1)
        low, high = values.min(), values.max()
        bins = cls(binning=binning, low=low, high=high, whole=bool((values == values.round()).all()))
        if binning == "quantile":
            return bins.model_copy(update={"edges": np.quantile(values, np.arange(1, 10) / 10).tolist()})
        if binning != "standard":
            return bins.model_copy(update={"edges": np.linspace(low, high, 11)[1:-1].tolist()})
        unit = log_unit or (_log_unit(values) if robust else None)
        scaled = _signed_log(values, unit)
        mean, deviation = _robust_moments(scaled) if robust else (scaled.mean(), scaled.std())
        fitted = {"log_unit": unit, "mean": float(mean), "deviation": float(deviation * (high > low)) or 1.0}
        return bins.model_copy(update=fitted)

    def label(self, values: np.ndarray) -> pd.Categorical:
        """Each value's bin. A missing value stays missing."""
        values = values.clip(-LARGEST, LARGEST)
        if self.binning == "standard":
            z = (_signed_log(values, self.log_unit) - self.mean) / self.deviation
            codes, tenths = pd.factorize(np.rint(z.clip(-_LAST_BIN, _LAST_BIN) / BIN_WIDTH) + 0.0)  # no -0.0
            labels = [f"{tenth * BIN_WIDTH:.1f}" for tenth in tenths]
        elif self.binning == "none":
            codes, distinct = pd.factorize(values + 0.0)
            labels = [np.format_float_positional(value, trim="-") for value in distinct]
        else:
            codes = np.where(np.isnan(values), -1, np.searchsorted(self.edges, values))
            labels = _LABELS[self.binning]
        dtype = (
            _one_label(labels[0]) if len(labels) == 1 else pd.CategoricalDtype(pd.Index(labels, dtype="str"))
        )
        return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)

    def value_at(self, z: np.ndarray) -> np.ndarray:
        """The number that a standard bin stands for, within the training range."""
        scaled = z * self.deviation + self.mean
        scaled = scaled.clip(*_signed_log(np.array([self.low, self.high]), self.log_unit))
        return scaled if self.log_unit is None else np.sinh(scaled) * self.log_unit


@lru_cache(maxsize=256)
def _one_label(label: str) -> pd.CategoricalDtype:
    """Making this is most of the cost of binning a single row."""
    return pd.CategoricalDtype(pd.Index([label], dtype="str"))


def _signed_log(values: np.ndarray, unit: float | None) -> np.ndarray:
    return values if unit is None else np.arcsinh(values / unit)


def _robust_moments(values: np.ndarray) -> tuple[float, float]:
    """A mean and deviation that neither one wild value nor a few percent of faults can set."""
    most, bulk = _tamed(values, 0.01), _tamed(values, 0.1)
    return most.mean(), np.clip(bulk.std(), _LEAST_DEVIATION * most.std(), most.std())


def _tamed(values: np.ndarray, tail: float) -> np.ndarray:
    """Pull in the values that lie beyond either tail by more than the distance between the two."""
    low = np.quantile(values, tail, method="higher")
    high = np.quantile(values, 1 - tail, method="lower")
    return values.clip(2 * low - high, 2 * high - low) if high > low else values


def _log_unit(values: np.ndarray) -> float | None:
    """The unit for a signed log, if the column's sizes vary manyfold, as those of money do."""
    if not values.any():
        return None
    median, high = np.quantile(np.abs(values[values != 0]), [0.5, 0.9])
    return float(median) if high > _MANYFOLD * median else None
