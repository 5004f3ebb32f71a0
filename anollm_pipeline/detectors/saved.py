"""The files that every saved detector has: its manifest, its checks and its history."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from anollm_pipeline.detectors.manifest import FORMAT_VERSION, Manifest
from anollm_pipeline.errors import UserError
from anollm_pipeline.evidence.checks.checklist import Checklist
from anollm_pipeline.findings.history import History
from anollm_pipeline.migrations.models import upgraded_files

_CHECKS = "checks.json"


@dataclass(frozen=True)
class Saved:
    manifest: Manifest
    checklist: Checklist
    history: History | None

    def write(self, folder: Path, write_own: Callable[[Path], None]) -> None:
        """`write_own` adds the files of the detector's own kind."""
        folder.mkdir(parents=True, exist_ok=True)
        # The manifest is removed first and written last, so that a half-written folder is not taken for a model.
        Manifest.remove(folder)
        write_own(folder)
        (folder / _CHECKS).write_text(self.checklist.model_dump_json(), encoding="utf-8")
        if self.history:
            self.history.save(folder)
        self.manifest.write(folder)

    @classmethod
    @contextmanager
    def opened(cls, folder: Path) -> Iterator[tuple[Self, Path]]:
        """Also gives a folder with the files of the detector's own kind, in today's format."""
        manifest = Manifest.read(folder)
        version, preset = manifest.format_version, manifest.settings.preset
        try:
            with (
                nullcontext(folder)
                if version == FORMAT_VERSION
                else upgraded_files(folder, version, preset) as files
            ):
                checklist = Checklist.model_validate_json((files / _CHECKS).read_bytes())
                yield cls(manifest, checklist, History.load(files) if manifest.has_history else None), files
        except FileNotFoundError as error:
            raise UserError(
                f"The model in {folder} is incomplete: {error}. Restore it, or retrain."
            ) from None

    def parameters(self) -> dict[str, Any]:
        """For the detector's constructor, on a machine that may lack the device that trained it."""
        settings = self.manifest.settings.model_dump()
        if settings["device"] not in ("cpu", "auto"):
            from anollm_pipeline.model.device import can_compute

            settings["device"] = settings["device"] if can_compute(settings["device"]) else "auto"
        roles = {name: column.role for name, column in self.manifest.columns.columns.items()}
        return settings | {"columns": roles}
