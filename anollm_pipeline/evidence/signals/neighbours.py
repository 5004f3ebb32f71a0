"""Finds the normal rows that are nearest to others."""

import numpy as np
import torch

from anollm_pipeline.model.device import inference

KEPT_ROWS = 4096
_NEIGHBOURS = 3
_BLOCK_ROWS = 4096  # whose neighbours are held at once


def squared_distances(kept: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[points, axes]: along each axis, the mean over the nearest kept rows."""
    squares = np.zeros(points.shape)
    for start in range(0, len(points), _BLOCK_ROWS):
        part = points[start : start + _BLOCK_ROWS]
        nearest = kept[nearest_rows(kept, part, _NEIGHBOURS)]
        squares[start : start + _BLOCK_ROWS] = np.square(nearest - part[:, None]).mean(1)
    return squares


def nearest_rows(kept: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """[points, count]: the positions of the nearest kept rows, by one matrix product for each few points."""
    known, found = torch.from_numpy(kept), []
    half_squares = known.square().sum(1) / -2
    with inference(known.device):
        for part in torch.from_numpy(points).split(128):
            closeness = torch.nn.functional.linear(part, known, half_squares)
            found.append(_top_positions(closeness.numpy(), min(count, len(known))))
    return np.concatenate(found)


def _top_positions(values: np.ndarray, count: int) -> np.ndarray:
    """Each row's positions, by a pass for each. For a few, that beats `topk` severalfold. It overwrites `values`."""
    places = np.empty((len(values), count), dtype=int)
    for place in places.T:
        place[:] = values.argmax(1)
        values[np.arange(len(values)), place] = -np.inf
    return places
