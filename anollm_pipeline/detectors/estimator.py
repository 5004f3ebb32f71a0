"""scikit-learn's conventions: settings as parameters, the attributes of a fitted model, and `X` and `y`."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Self, cast, override

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import InputTags, Tags

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.detectors.split import ANOMALY, NORMAL, UNKNOWN
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.settings import NEED_NO_TRAINING, ModelSettings, Role


class Estimator(BaseEstimator):
    """Takes the settings of `ModelSettings` by name. `columns` overrides the roles that `fit` would draft."""

    schema_: Schema
    calibration_: Calibration
    _named = True  # whether the training rows had names for their columns

    def __init__(self, *, columns: Mapping[str, Role] | None = None, **settings: Any) -> None:
        _settings(settings)  # a mistake is reported where it was made
        self.columns = columns
        # None stands for "as the preset says", so that `set_params(preset=...)` changes what follows from it.
        for name in ModelSettings.model_fields:
            setattr(self, name, settings.get(name))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("columns", *ModelSettings.model_fields)}

    @override
    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.get_params().items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def set_params(self, **params: Any) -> Self:
        """A trained model no longer matches its settings, so it needs fitting again, but for a few of them."""
        super().set_params(**params)
        if params.keys() - set(NEED_NO_TRAINING):
            self.__dict__.pop("calibration_", None)
        return self

    @property
    def settings(self) -> ModelSettings:
        return _settings({name: getattr(self, name) for name in ModelSettings.model_fields})

    @property
    def n_features_in_(self) -> int:
        """The columns that `fit` was given, with any that it left out of the model."""
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._named:
            raise AttributeError("feature_names_in_ is set only by training on columns that have names.")
        return np.array(list(self.schema_.columns), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "calibration_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags(categorical=True, string=True, sparse=True, allow_nan=True)
        return tags


def also_as_rows[Method: Callable[..., Any]](method: Method) -> Method:
    """scikit-learn's methods call their rows X. They also take them as `rows`, as all the others do."""

    @wraps(method)
    def either(*arguments: Any, **named: Any) -> Any:
        alias = {"X": named.pop("rows")} if "rows" in named else {}
        return method(*arguments, **alias, **named)

    return cast(Method, either)


def checked_labels(y: ArrayLike | None, count: int) -> np.ndarray:
    if y is None:
        return np.full(count, NORMAL)
    labels = pd.Series(np.ravel(y), dtype=object).fillna(UNKNOWN)
    if len(labels) != count or not labels.isin([ANOMALY, NORMAL, UNKNOWN]).all():
        raise UserError(
            f"y needs one label for each of the {count} rows: 1 (anomaly), 0 (normal) or -1 (unknown)."
        )
    return labels.to_numpy(dtype=int)


def _settings(given: Mapping[str, Any]) -> ModelSettings:
    return ModelSettings.parse({name: value for name, value in given.items() if value is not None})
