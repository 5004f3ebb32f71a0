"""Learn a table's normal rows, then say which new rows look wrong and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anollm_pipeline.detectors.anollm.detector import AnoLLM
    from anollm_pipeline.orchestration import build_definitions

__all__ = ["AnoLLM", "build_definitions"]

# Imported on first use: one needs torch and the other Dagster, and most commands need neither.
_HOMES = {"AnoLLM": "detectors.anollm.detector", "build_definitions": "orchestration"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
