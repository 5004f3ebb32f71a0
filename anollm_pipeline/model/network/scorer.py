"""Joins the network, the text fields and the signals into the scorer of the `fast` and `small` presets."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.combiner import Combiner
from anollm_pipeline.evidence.signal import EncodedRows
from anollm_pipeline.model.bins import Binner
from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.network.predictor import Predictor
from anollm_pipeline.model.network.text_fields import TextFields
from anollm_pipeline.model.number_bins import BIN_WIDTH
from anollm_pipeline.model.scorer import Evidence, Expectation, TrainingData
from anollm_pipeline.model.training import Curve
from anollm_pipeline.settings import ModelSettings

_MAX_TEXTS = 20_000  # distinct ones in training, since embedding them is by far the dearest step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NetworkScorer:
    binner: Binner
    text_fields: TextFields
    predictor: Predictor
    combiner: Combiner

    @classmethod
    def learn(
        cls, binner: Binner, settings: ModelSettings, data: TrainingData, checkpoint: Checkpoint | None
    ) -> tuple[Self, Curve, np.ndarray]:
        training = _thinned(binner, data.training)
        cells = pd.concat([training, data.held_out], ignore_index=True)
        is_held_out = np.arange(len(cells)) >= len(training)
        text_fields, texts = TextFields.fit(binner, settings, cells)
        cells = text_fields.as_topics(cells, texts)

        predictor = Predictor.build(binner, settings, cells[~is_held_out])
        normal = EncodedRows(predictor.vocabulary, predictor.encode(cells), texts)
        held_out = normal.take(is_held_out).table
        curve = predictor.train(normal.take(~is_held_out).table, held_out, checkpoint)

        anomalies = _encode(text_fields, predictor, _thinned(binner, data.anomalies))
        combiner, scores = Combiner.fit(
            normal,
            is_held_out,
            anomalies,
            lambda rows: predictor.read(rows.table).losses,
            settings.random_state,
        )
        return cls(binner, text_fields, predictor, combiner), curve, scores

    @classmethod
    def load(cls, binner: Binner, settings: ModelSettings, folder: Path) -> Self:
        return cls(
            binner, TextFields.load(settings, folder), Predictor.load(settings, folder), Combiner.load(folder)
        )

    def save(self, folder: Path) -> None:
        for part in (self.text_fields, self.predictor, self.combiner):
            part.save(folder)

    def evidence(self, cells: pd.DataFrame) -> Evidence:
        rows = _encode(self.text_fields, self.predictor, cells)
        reading = self.predictor.read(rows.table)

        def expected(field: int, positions: np.ndarray) -> Expectation:
            states, binned = reading.states[:, field, positions], self.binner.fields[field]
            if binned.bins and field in self.predictor.vocabulary.numbers:
                ranges = self.predictor.expected_ranges(field, states)
                usual = np.asarray(binned.bins.label(np.array(binned.usual or (0.0, 0.0)))).astype(float)
                bins = rows.table.targets[rows.table.cells[positions, field]].numpy()
                return Expectation(binned.bins.value_at(_telling_range(ranges, usual, bins)))
            # In the order in which the cell was most surprising, since that is the one that spoke against it.
            orders = reading.losses[:, positions, field].argmax(0)
            return self.predictor.expected_label(field, states[orders, np.arange(len(positions))])

        return Evidence(self.combiner.measure(rows, reading.losses), expected)

    def embed(self, cells: pd.DataFrame) -> np.ndarray:
        return self.predictor.embed(_encode(self.text_fields, self.predictor, cells).table)


def _encode(text_fields: TextFields, predictor: Predictor, cells: pd.DataFrame) -> EncodedRows:
    texts = text_fields.read(cells)
    return EncodedRows(predictor.vocabulary, predictor.encode(text_fields.as_topics(cells, texts)), texts)


def _telling_range(ranges: np.ndarray, usual: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """One of each row's `ranges` [orders, rows, 2], or the column's usual one: a range that the cell lies outside.

    Among those, the one that departs most from the usual range has seen what matters in the row.
    """
    ranges = np.concatenate([ranges, np.broadcast_to(usual, ranges[:1].shape)])
    departure = np.nan_to_num(np.abs(ranges - usual).sum(2), nan=0)
    within = (ranges[..., 0] - BIN_WIDTH <= bins) & (bins <= ranges[..., 1] + BIN_WIDTH)
    fits = within | (np.isnan(ranges[..., 0]) & np.isnan(bins))
    return ranges[np.lexsort((departure, ~fits), axis=0)[-1], np.arange(len(bins))]


def _thinned(binner: Binner, cells: pd.DataFrame) -> pd.DataFrame:
    texts = sum(cells[field.name].nunique() for field in binner.fields if field.kind == "text")
    if texts <= _MAX_TEXTS:
        return cells
    kept = len(cells) * _MAX_TEXTS // texts
    log.info(
        "Learning from %d of %d rows, to keep the number of distinct texts near %d.",
        kept,
        len(cells),
        _MAX_TEXTS,
    )
    return cells.iloc[np.linspace(0, len(cells) - 1, kept).astype(int)]
