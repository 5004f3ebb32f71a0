"""Chooses what the model sees of a table."""

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.evidence.drifting import drifting_columns
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.habits import Habits
from anollm_pipeline.profile.past import Source
from anollm_pipeline.profile.steps import Steps
from anollm_pipeline.settings import ModelSettings


def fit_binner(
    schema: Schema, normal: Typed, settings: ModelSettings, columns: FindingColumns | None = None
) -> Binner:
    """`columns` are those of these rows, if the caller has drafted them already."""
    cells, as_published = Cells(normal), settings.preset == "paper"
    drifting = {} if as_published else drifting_columns(cells, schema.features)
    roles = {name: role for name, role in schema.features.items() if name not in drifting}
    binner = Binner.fit(normal, roles, settings)
    if as_published or not settings.context or settings.detector != "anollm":
        return binner
    columns = columns or FindingColumns.draft(schema, normal, settings, drifting)
    sources: list[Source] = []
    # Habits inform only the numbers that the network predicts as such.
    if columns.time and settings.binning == "standard" and any(field.bins for field in binner.fields):
        sources += [Habits.fit(cells, party, columns.time, columns.sides) for party in columns.parties]
    if columns.document and columns.document in cells:
        categories = [name for name, role in roles.items() if role == "category"]
        sources += Steps.find(cells, columns.document, columns.time, categories)
    return binner.with_sources(sources, normal)
