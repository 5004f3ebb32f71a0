"""Formats 1 and 2 wrote a private module of Dagster's into the project's dagster.yaml."""

from pathlib import Path

from anollm_pipeline.store.atomic import shared_work

_PRIVATE = "dagster._core.storage.noop_compute_log_manager"


def upgrade_settings(home: Path) -> None:
    """Whatever else the user has written there stays."""
    file = home / "dagster.yaml"
    if _PRIVATE in (text := file.read_text(encoding="utf-8")):
        with shared_work(home.parent) as work:
            work.write(file, text.replace(_PRIVATE, _PRIVATE.replace("._core.", ".core.")))
