"""PyOD's XGBOD, with a score that can be calibrated. It is apart because XGBoost is an optional extra."""

import numpy as np
from pyod.models import xgbod
from pyod.models.base import BaseDetector
from pyod.models.knn import KNN
from pyod.models.lof import LOF


class XGBOD(xgbod.XGBOD):
    def _init_detectors(self, X: np.ndarray) -> tuple[list[BaseDetector], list[bool]]:
        detectors, standardised = super()._init_detectors(X)
        for detector in detectors:
            if isinstance(detector, KNN | LOF):
                detector.set_params(algorithm="ball_tree")  # gives the same result in every batch
        return detectors, standardised

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """The log odds. A probability ends at one, which a fitted threshold can pass."""
        return self.clf_.predict(np.hstack([X, self._generate_new_features(X)]), output_margin=True)
