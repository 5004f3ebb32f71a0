"""PyOD's shallow detectors that need a change before a table can rely on them."""

from typing import Self

import numpy as np
from pyod.models import abod, cblof, cof, copod, ecod
from scipy.spatial.distance import pdist, squareform
from scipy.stats import skew
from sklearn.neighbors import NearestNeighbors


class _Tails:
    """Each cell's two tail probabilities, as PyOD finds them for a batch of one row.

    PyOD counts the whole batch with the training rows, so a flood of bad rows would look normal.
    """

    def fit(self, X: np.ndarray, y: None = None) -> Self:
        self.sorted_ = np.sort(X.T, axis=1)
        self.skew_ = np.sign(np.nan_to_num(skew(X, axis=0)))
        return self

    def _surprises(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The negative logs of the left tail, the right tail, and the tail on the side of the skew."""
        columns, count = list(zip(self.sorted_, X.T, strict=True)), self.sorted_.shape[1]
        at_most = np.column_stack([seen.searchsorted(cells, "right") for seen, cells in columns])
        at_least = count - np.column_stack([seen.searchsorted(cells, "left") for seen, cells in columns])
        left, right = -np.log((at_most + 1) / (count + 1)), -np.log((at_least + 1) / (count + 1))
        return left, right, left * (self.skew_ <= 0) + right * (self.skew_ >= 0)


class ECOD(_Tails, ecod.ECOD):
    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return np.maximum.reduce(self._surprises(X)).sum(axis=1)


class COPOD(_Tails, copod.COPOD):
    def decision_function(self, X: np.ndarray) -> np.ndarray:
        left, right, skewed = self._surprises(X)
        return np.maximum(skewed, (left + right) / 2).sum(axis=1)


class COF(cof.COF):
    """Chains each row through its nearest training rows. PyOD chains it through the rest of its batch."""

    def fit(self, X: np.ndarray, y: None = None) -> Self:
        self.rows_ = X
        count = min(self.n_neighbors, len(X) - 1)
        self.index_ = NearestNeighbors(n_neighbors=count, algorithm="ball_tree").fit(X)
        self.chains_ = self._chains(*self.index_.kneighbors())
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        distances, neighbours = self.index_.kneighbors(X)
        return self._chains(distances, neighbours) / self.chains_[neighbours].mean(axis=1).clip(min=1e-12)

    def _chains(self, distances: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """The average chaining distance: each neighbour's link to the row or to a nearer neighbour."""
        count = neighbours.shape[1]
        earlier = np.tri(count, k=-1, dtype=bool)
        links = np.empty_like(distances)
        for row, positions in enumerate(neighbours):
            between = squareform(pdist(self.rows_[positions]))
            links[row] = between.min(axis=1, where=earlier, initial=np.inf)
        weights = 2 * np.arange(count, 0, -1) / (count * (count + 1))
        return np.minimum(links, distances) @ weights


class CBLOF(cblof.CBLOF):
    def _set_small_large_clusters(self, n_samples: int) -> None:
        """Where the clusters are of about one size, all are large. PyOD gives up."""
        try:
            super()._set_small_large_clusters(n_samples)
        except ValueError:
            self.large_cluster_labels_, self.small_cluster_labels_ = np.arange(self.n_clusters_), np.arange(0)


class ABOD(abod.ABOD):
    """Scores by the log of the angles' variance. PyOD's score ends at zero, which a threshold can pass."""

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        variance = -super().decision_function(X)
        # A row that equals its neighbours makes no angle with them, and is as normal as a row can be.
        return -np.log(np.nan_to_num(variance, nan=1e100).clip(1e-100, 1e100))
