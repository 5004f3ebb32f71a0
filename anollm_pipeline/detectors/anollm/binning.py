"""Chooses what the model sees of a table."""

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.evidence.drifting import drifting_columns
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.settings import ModelSettings


def fit_binner(schema: Schema, normal: Typed, settings: ModelSettings) -> Binner:
    roles = schema.features
    drifting = {} if settings.preset == "paper" else drifting_columns(Cells(normal), roles)
    return Binner.fit(normal, {name: role for name, role in roles.items() if name not in drifting}, settings)
