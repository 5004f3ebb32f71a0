"""The JSON file that describes a saved model."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.migrations.models import upgraded_manifest
from anollm_pipeline.settings import ModelSettings

FORMAT_VERSION = 3
_FILE = "model.json"


class _Versioned(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION


class Report(BaseModel, frozen=True):
    """What a training did."""

    training_rows: int
    held_out_rows: int
    known_anomalies: int
    suspect_rows: int = 0  # normal rows that look wrong themselves
    seconds: float
    loss_curve: list[tuple[int, float, float]] = []  # step, training loss, held-out loss


class Manifest(_Versioned, frozen=True):
    settings: ModelSettings
    columns: Schema
    named: bool = True  # False if it learned from an array, whose columns it then lettered
    finding_columns: FindingColumns = FindingColumns()
    has_history: bool = False  # the rows that changes and schemes are judged against
    calibration: Calibration
    report: Report

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @staticmethod
    def remove(folder: Path) -> None:
        (folder / _FILE).unlink(missing_ok=True)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / _FILE).is_file():
            raise UserError(f"{folder} holds no saved model: it has no {_FILE}.")
        stored = (folder / _FILE).read_bytes()
        try:
            if (version := _Versioned.model_validate_json(stored).format_version) <= FORMAT_VERSION:
                fields = json.loads(stored)
                return cls.model_validate(fields if version == FORMAT_VERSION else upgraded_manifest(fields))
        except (KeyError, ValueError) as error:
            raise UserError(f"{folder / _FILE} is damaged. Restore it, or retrain.") from error
        raise UserError(
            f"The model in {folder} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade anollm-pipeline."
        )
