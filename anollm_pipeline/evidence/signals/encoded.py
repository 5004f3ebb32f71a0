"""Rows for the few signals that need the network or the sentence model."""

from dataclasses import replace
from typing import Self

import numpy as np

from anollm_pipeline.model.network.names import NameVectors
from anollm_pipeline.model.network.predictor import Prediction, Predictor
from anollm_pipeline.model.network.topics import Texts
from anollm_pipeline.model.network.vocabulary import Encoded
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.profiled import Profile, ProfiledCells


class EncodedCells(ProfiledCells):
    def __init__(
        self,
        cells: Cells,
        profile: Profile,
        predictor: Predictor,
        names: NameVectors,
        table: Encoded,
        texts: dict[int, Texts],  # by field
    ) -> None:
        super().__init__(cells, profile, table.targets.numpy()[table.cells.numpy()])
        self.predictor, self.names, self.table, self.texts = predictor, names, table, texts

    @property
    def prediction(self) -> Prediction:
        return self.once(_predict)

    def take(self, rows: np.ndarray | slice) -> Self:
        taken = super().take(rows)
        taken.table = self.table.take(rows)
        taken.texts = {field: replace(part, codes=part.codes[rows]) for field, part in self.texts.items()}
        if (_predict,) in self._worked_out:  # running the network again would cost far more
            taken._worked_out[_predict,] = self.prediction.take(np.arange(len(self))[rows])
        return taken


def _predict(rows: EncodedCells) -> Prediction:
    return rows.predictor.read(rows.table)
