"""Joins the network, the text fields and the signals into the scorer of the `fast` and `small` presets."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch

from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.detectors.anollm.scorer import Evidence, Scorer, TrainingData, no_remarks
from anollm_pipeline.detectors.base import Trained
from anollm_pipeline.evidence.combiner import Combiner
from anollm_pipeline.evidence.fitting import Fitting
from anollm_pipeline.evidence.signals.encoded import EncodedCells
from anollm_pipeline.evidence.storage import load_combiner, save_combiner
from anollm_pipeline.migrations.models.retired import RETIRED
from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.expectation import Expectation
from anollm_pipeline.model.network.names import NameVectors
from anollm_pipeline.model.network.predictor import Predictor
from anollm_pipeline.model.network.text_fields import TextFields
from anollm_pipeline.model.network.topics import Texts
from anollm_pipeline.model.network.vocabulary import Encoded
from anollm_pipeline.model.threads import in_threads
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.profile.cells import Cells, evenly_spaced
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.number_bins import BIN_WIDTH
from anollm_pipeline.profile.profiled import Profile
from anollm_pipeline.settings import ModelSettings

_MAX_TEXTS = 20_000  # distinct ones in training, since embedding them is by far the dearest step
_FEW_CELLS = 20_000  # on which threads would only wait for each other
_LEAST_SAY = 0.1  # of a cell's evidence, for a signal to say what was expected there

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NetworkScorer(Scorer):
    binner: Binner
    text_fields: TextFields
    predictor: Predictor
    names: NameVectors
    combiner: Combiner

    @classmethod
    def learn(
        cls, binner: Binner, settings: ModelSettings, data: TrainingData, checkpoint: Checkpoint | None
    ) -> tuple[Self, Trained]:
        training = _thinned(binner, data.cells, data.training)
        normal = np.concatenate([training, data.held_out])
        is_held_out = np.arange(len(normal)) >= len(training)
        cells = data.cells.iloc[normal].reset_index(drop=True)
        text_fields, texts = TextFields.fit(binner, settings, cells)
        cells = text_fields.as_topics(cells, texts)

        predictor = Predictor.build(binner, settings, cells[~is_held_out])
        times = dict.fromkeys(field.column for field in binner.fields if field.role == "time")
        combiner = Combiner(verbatim=[*data.rows.ids, *times])
        scorer = cls(binner, text_fields, predictor, NameVectors(settings), combiner)
        rows = scorer._encoded(Cells(data.rows.take(normal)), predictor.encode(cells), texts)
        curve = predictor.train(rows.take(~is_held_out).table, rows.take(is_held_out).table, checkpoint)

        def encode(typed: Typed) -> EncodedCells:
            table, read = scorer._read(binner.transform(typed), known=texts)
            return scorer._encoded(Cells(typed), table, read)

        anomalies = encode(data.rows.take(_thinned(binner, data.cells, data.anomalies)))
        fitting = Fitting(rows, is_held_out, anomalies, data.uses_context, settings.random_state)
        combiner, scores, scored = fitting.run()
        return replace(scorer, combiner=combiner), Trained(scores, normal[scored], len(training), curve)

    @classmethod
    def load(cls, binner: Binner, settings: ModelSettings, folder: Path) -> Self:
        text_fields, predictor = TextFields.load(settings, folder), Predictor.load(settings, folder)
        return cls(
            binner,
            text_fields,
            predictor,
            NameVectors.load(settings, folder),
            load_combiner(folder, **RETIRED),
        )

    def save(self, folder: Path) -> None:
        self.text_fields.save(folder)
        self.predictor.save(folder)
        self.names.save(folder)
        save_combiner(self.combiner, folder, **RETIRED)

    @property
    def uses_all_cores(self) -> bool:
        return bool(self.text_fields.models) or not self._is_on_cpu

    @property
    def _is_on_cpu(self) -> bool:
        """Only then is work given to threads, each of which would have its own current GPU."""
        return self.predictor.device.type == "cpu"

    def summarize(self, rows: Cells) -> Counts:
        return self.combiner.summarize(rows) + self.binner.summarize(rows)

    def with_context(self, context: Counts) -> Self:
        combiner = self.combiner.with_context(context.without(each.statistic for each in self.binner.sources))
        return replace(self, binner=self.binner.with_context(context), combiner=combiner)

    def before_held_out_rows(self) -> Self:
        return replace(self, combiner=self.combiner.before_held_out_rows())

    def evidence(self, typed: Cells, cells: pd.DataFrame) -> Evidence:
        rows = self.encode(typed, cells)
        is_shared = self._is_on_cpu and rows.table.cells.numel() > _FEW_CELLS
        parts = self.combiner.measure(rows, in_threads if is_shared else map)
        expected, remarks = partial(self._predicted, rows), partial(self._remarks, rows, parts)
        return Evidence(rows.fields, sum(parts[1:], parts[0]), expected, remarks, self.combiner.twins)

    def _predicted(self, rows: EncodedCells, field: int, positions: np.ndarray) -> Expectation:
        if field >= len(self.binner.fields):
            return Expectation(is_vague=True)
        states, binned = rows.prediction.states[:, field], self.binner.fields[field]
        if binned.bins and field in self.predictor.vocabulary.numbers:
            ranges = self.predictor.expected_ranges(
                field, states.index_select(1, torch.as_tensor(positions, device=states.device))
            )
            usual = np.asarray(binned.bins.label(np.array(binned.usual or (0.0, 0.0)))).astype(float)
            return Expectation(
                binned.bins.value_at(_telling_range(ranges, usual, rows.targets[positions, field]))
            )
        # In the order in which the cell was most surprising, since that is the one that spoke against it.
        orders = rows.prediction.losses[:, positions, field].argmax(0)
        return self.predictor.expected_label(field, states[orders, positions])

    def _remarks(
        self, rows: EncodedCells, parts: list[np.ndarray], positions: np.ndarray, fields: np.ndarray
    ) -> pd.DataFrame:
        """For each cell, the words of the weightiest signal that has any, and the weightiest's name."""
        sizes, found = np.array([part[positions, fields] for part in parts]), []
        says = (sizes > _LEAST_SAY * sizes.sum(0)) & (fields >= 0)
        for signal, size, has_say in zip(self.combiner.signals, sizes, says, strict=True):
            for field in np.unique(fields[has_say]).tolist():
                asked = np.flatnonzero(has_say & (fields == field))
                if (remarks := signal.remarks(rows, field, positions[asked])) is not None:
                    found.append((remarks, asked[remarks.index], size[asked[remarks.index]]))
        names = pd.array([signal.name for signal in self.combiner.signals], dtype="str")
        none = no_remarks(positions, fields).assign(signal=names.take(sizes.argmax(0)))
        if not found:
            return none
        tables, places, weights = zip(*found, strict=True)
        order, chosen = np.argsort(np.concatenate(weights), kind="stable"), np.full(len(positions), -1)
        chosen[np.concatenate(places)[order]] = order  # of several for one cell, the last is kept
        table = pd.concat([none[:0], *tables], ignore_index=True).astype("str")
        return table.reindex(chosen).set_axis(none.index).assign(signal=none["signal"])

    def embed(self, cells: pd.DataFrame) -> np.ndarray:
        return self.predictor.embed(self._read(cells)[0])

    def encode(self, rows: Cells, cells: pd.DataFrame | None = None) -> EncodedCells:
        """`cells` are the same rows, if they have been binned already."""
        return self._encoded(rows, *self._read(self.binner.transform(rows) if cells is None else cells))

    def _read(self, cells: pd.DataFrame, known: Mapping[int, Texts] = {}) -> tuple[Encoded, dict[int, Texts]]:
        texts = self.text_fields.read(cells, known)
        return self.predictor.encode(self.text_fields.as_topics(cells, texts)), texts

    def _encoded(self, rows: Cells, table: Encoded, texts: dict[int, Texts]) -> EncodedCells:
        profile = Profile(self.binner.fields, self.predictor.vocabulary.outcomes, self.combiner.verbatim)
        return EncodedCells(rows, profile, self.predictor, self.names, table, texts)


def _telling_range(ranges: np.ndarray, usual: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """One of each row's `ranges` [orders, rows, 2], or the column's usual one: a range that the cell lies outside.

    Among those, the one that departs most from the usual range has seen what matters in the row.
    """
    ranges = np.concatenate([ranges, np.broadcast_to(usual, ranges[:1].shape)])
    departure = np.nan_to_num(np.abs(ranges - usual).sum(2), nan=0)
    within = (ranges[..., 0] - BIN_WIDTH <= bins) & (bins <= ranges[..., 1] + BIN_WIDTH)
    fits = within | (np.isnan(ranges[..., 0]) & np.isnan(bins))
    return ranges[np.lexsort((departure, ~fits), axis=0)[-1], np.arange(len(bins))]


def _thinned(binner: Binner, binned: pd.DataFrame, positions: np.ndarray) -> np.ndarray:
    cells = binned.iloc[positions]
    texts = sum(cells[field.name].nunique() for field in binner.fields if field.kind == "text")
    if texts <= _MAX_TEXTS:
        return positions
    kept = len(cells) * _MAX_TEXTS // texts
    log.info(
        "Learning from %d of %d rows, to keep the number of distinct texts near %d.",
        kept,
        len(cells),
        _MAX_TEXTS,
    )
    return positions[evenly_spaced(len(positions), kept)]
