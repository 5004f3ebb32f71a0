"""Opens a model that an earlier release saved, by way of a copy in today's format. Its own folder is only read."""

import hashlib
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from anollm_pipeline.findings.calibration import Calibration

_REWRITTEN = (".json", ".skops", "signals.safetensors")
_UNPINNED = hashlib.sha256().hexdigest()  # what format 1 stored for a folder of .bin weights


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept one threshold and the quantiles of its held-out scores, from which those scores are rebuilt."""
    if manifest["format_version"] > 1:
        return manifest
    quantiles = manifest["calibration"]["quantiles"]
    places = np.linspace(0, len(quantiles) - 1, manifest["report"]["held_out_rows"])
    return manifest | {
        "calibration": Calibration.fit(np.interp(places, np.arange(len(quantiles)), quantiles))
    }


def can_be_tried_on_held_out_rows(format_version: int) -> bool:
    """A model of format 1 stores them for good."""
    return format_version > 1


@contextmanager
def upgraded_files(folder: Path, format_version: int, preset: str) -> Iterator[Path]:
    """A folder with all of a model's files but its manifest in today's format."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        for file in folder.iterdir():
            if file.suffix == ".json":
                stored = json.loads(file.read_bytes(), object_hook=lambda fields: _found(fields, folder))
                (copy / file.name).write_text(json.dumps(stored), encoding="utf-8")
            elif file.name.endswith(_REWRITTEN):
                shutil.copyfile(file, copy / file.name)
            else:
                (copy / file.name).symlink_to(file.resolve())
        if format_version == 1:
            from anollm_pipeline.migrations.models.checks import read_first_checks

            checks = read_first_checks(folder, as_published=preset == "paper")
            (copy / "checks.json").write_text(checks.model_dump_json(), encoding="utf-8")
            (copy / "names.json").write_text("null", encoding="utf-8")
            for file in folder.glob("*.skops"):
                _rename_classes(file, copy / file.name)
        if (folder / "network.json").exists():
            from anollm_pipeline.migrations.models.signals import rewrite_signals  # which needs PyTorch

            rewrite_signals(copy, format_version)
        yield copy


def _found(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A local pretrained model is looked for near the saved one, and the copy lies elsewhere."""
    if not {"name", "revision"} <= fields.keys():
        return fields
    from anollm_pipeline.model.hub import Pretrained

    if fields["revision"] == _UNPINNED and Path(fields["name"]).is_dir():
        return fields | Pretrained.pin(fields["name"], "base_model").model_dump()
    return fields | Pretrained(name=fields["name"], revision=fields["revision"]).near(folder).model_dump()


def _rename_classes(source: Path, target: Path) -> None:
    """An estimator's file names our classes by their modules, which have moved."""
    renamed = {"steady": "pyod_fixes", "steady_deep": "pyod_deep_fixes"}
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        schema = re.sub(
            r'"anollm_pipeline\.detectors\.(\w+)',
            lambda found: f'"anollm_pipeline.detectors.vector.{renamed.get(found[1], found[1])}',
            old.read("schema.json").decode(),
        )
        for name in old.namelist():
            new.writestr(name, schema if name == "schema.json" else old.read(name))
