"""The CSV file of finished runs, from which a benchmark resumes. Several processes may share it."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from anollm_pipeline.errors import UserError
from anollm_pipeline.files import write_file

FORMAT_VERSION = 1
MEASURES = (
    *("auc_roc", "auc_pr", "f1", "flagged_normal", "flagged_anomalies"),
    *("train_seconds", "rows_per_second", "peak_mb"),
)
COUNTS = ("training_rows", "labelled_anomalies", "hidden_anomalies", "test_rows", "test_anomalies")
_TYPES = {
    **dict.fromkeys(("set", "detector"), "str"),
    **dict.fromkeys(("seed", "fold"), "int64"),
    **dict.fromkeys(MEASURES, "float64"),
    **dict.fromkeys(COUNTS, "int64"),
    **dict.fromkeys(("auc_by_kind", "protocol", "settings", "key"), "str"),
}


def run_key(*parts: Any) -> str:
    """With the release, whose detectors may score otherwise than the last one's."""
    return hashlib.sha256(
        json.dumps([FORMAT_VERSION, version("anollm-pipeline"), *parts], sort_keys=True).encode()
    ).hexdigest()[:16]


class Results:
    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot use the folder {folder}: {error.strerror}. Change --out.") from None
        self._path = folder / "runs.csv"
        self._lock = FileLock(folder / ".runs.lock")

    def finished(self) -> dict[str, dict[Any, Any]]:
        return {row["key"]: row for row in self._read().to_dict("records")}

    def add(self, row: dict[str, Any]) -> None:
        """The file is replaced whole, so a kill leaves no half line."""
        with self._lock:
            runs = pd.concat([self._read(), pd.DataFrame([row])[list(_TYPES)].astype(_TYPES)])
            write_file(runs.drop_duplicates("key", keep="last"), self._path)

    def _read(self) -> pd.DataFrame:
        if not self._path.exists():
            return pd.DataFrame(columns=list(_TYPES)).astype(_TYPES)
        try:
            runs = pd.read_csv(self._path, dtype=_TYPES, keep_default_na=False)
            if list(runs.columns) == list(_TYPES):
                return runs
        except ValueError:
            pass
        raise UserError(f"{self._path} is not a file of results. Move it away, or change --out.")
