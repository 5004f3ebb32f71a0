"""What a table shows, with no labels, of how far a kind of evidence can be trusted in each of its columns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.curve import TAILS, Part, Scale
from anollm_pipeline.evidence.signals.encoded import EncodedCells

type Traits = Mapping[str, np.ndarray | float]  # each for all fields or lines, or one for each

_ROWS = 5000
_RARE, _WILD = 5, 7  # places in TAILS


def field_traits(training: EncodedCells, held_out: EncodedCells, settled: set[str]) -> Traits:
    """`settled` are the columns that another one settles."""
    rows, fields = training.sample(_ROWS), training.fields
    kinds, binned = np.array([field.kind for field in fields]), rows.targets.shape[1]
    counts = [
        rows[field.column].value_counts().to_numpy()
        if index in rows.as_written.values()
        else _counts(rows, index)
        for index, field in enumerate(fields)
    ]
    entropies = np.array([_entropy(_counts(rows, field)) for field in range(binned)])
    losses = held_out.prediction.losses.clip(max=entropies + 5).mean((0, 1))
    return {
        "is_number": kinds == "number",
        "is_verbatim": kinds == "verbatim",
        "one_offs": np.array([np.sum(each == 1) / len(rows) for each in counts]),
        "arrivals": np.log([_arrivals(rows, field.column) + 0.002 for field in fields]),
        # The nats that the rest of its row tells the network about a cell.
        "predictable": np.pad(np.log1p((entropies - losses).clip(min=0)), (0, len(fields) - binned)),
        "explained": np.array([field.column in rows.profile.explained for field in fields]),
        "settled": np.array([field.column in settled for field in fields]),
        "fields": np.log(binned),
    }


def line_traits(part: Part, scale: Scale, knots: np.ndarray, fields: Traits) -> Traits:
    """For each line of a part's curve, from its evidence on the held-out rows."""
    lines = scale.lines(part.evidence)
    own = {name: values[part.fields] if np.ndim(values) else values for name, values in fields.items()}  # type: ignore[index]
    unit = np.diff(knots[:, -2:] ** scale.power)[:, 0] / np.diff(TAILS[-2:])
    return {name: np.mean(values) if scale.by_row else values for name, values in own.items()} | {
        "coverage": scale.by_row * (np.log(len(part.fields)) - fields["fields"]),
        "noise": np.log(unit / scale.least_unit),
        "rare": np.log((lines > knots[:, _RARE]).mean(0) + 0.003),
        "wild": np.log((lines > knots[:, _WILD]).mean(0) + 0.003),
    }


def _arrivals(rows: EncodedCells, column: str) -> float:
    """The share of the last rows whose value is new by then. A new card brings many rows, so it is no one-off."""
    codes, first = pd.factorize(rows[column])[0], 3 * len(rows) // 4
    return float(np.mean(codes[first:] > codes[:first].max()))


def _counts(rows: EncodedCells, field: int) -> np.ndarray:
    return np.bincount(pd.factorize(rows.targets[:, field], use_na_sentinel=False)[0])


def _entropy(counts: np.ndarray) -> float:
    shares = counts / counts.sum()
    return float(-shares @ np.log(shares))
