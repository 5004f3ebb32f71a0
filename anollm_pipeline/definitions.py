"""What `anollm ui` loads: the project in ANOLLM_PROJECT, or else the current folder's."""

import os

import dagster as dg

from anollm_pipeline.orchestration import build_definitions

defs = dg.Definitions.merge(
    build_definitions(os.environ.get("ANOLLM_PROJECT", ".")),
    dg.Definitions(executor=dg.in_process_executor),  # for runs from the asset graph too: torch loads once
)
