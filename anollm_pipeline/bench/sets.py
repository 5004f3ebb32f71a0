"""A labelled set: one file to be split, or a test file with a training file of its own."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from anollm_pipeline.columns.labels import read_labels
from anollm_pipeline.columns.names import match_names
from anollm_pipeline.columns.schema import as_frame
from anollm_pipeline.detectors.split import ANOMALY, UNKNOWN
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.files import is_junk, read_frame

_SUFFIXES = {".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".xls", ".xlsx", ".npz"}


@dataclass(frozen=True)
class LabelledRows:
    features: pd.DataFrame
    is_anomaly: np.ndarray
    kinds: np.ndarray  # of anomaly; empty text where there is none
    in_training_file: np.ndarray


@dataclass(frozen=True)
class LabelledSet:
    name: str
    path: Path
    training_path: Path | None = None

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in filter(None, (self.path, self.training_path)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def read(self, label: str, by: str | None) -> LabelledRows:
        """Rows with a blank label are left out, since no score for them is right or wrong."""
        frame = _read(self.path, label)
        labels = read_labels(_pop(frame, label, "--label"), label)
        kinds = _pop(frame, by, "--by").fillna("").to_numpy(dtype=object) if by else np.full(len(frame), "")
        in_training_file = np.zeros(len(frame), dtype=bool)
        if self.training_path:
            training = _read(self.training_path, label)
            has_labels = match_names([label], list(training.columns))
            known = read_labels(_pop(training, label, "--label"), label) if has_labels else 0
            shared = training.columns.drop(list(match_names([by or label], list(training.columns)).values()))
            test = pd.DataFrame({name: _pop(frame, name, "--train") for name in shared})
            frame = pd.concat([test, training[shared]], ignore_index=True)
            labels = np.concatenate([labels, np.full(len(training), known == ANOMALY)])
            kinds = np.concatenate([kinds, np.full(len(training), "")])
            in_training_file = np.arange(len(frame)) >= len(test)
        kept = labels != UNKNOWN
        return LabelledRows(frame[kept], labels[kept] == ANOMALY, kinds[kept], in_training_file[kept])


def find_sets(paths: Sequence[Path], training_path: Path | None) -> list[LabelledSet]:
    """The files that were named, and the data files directly in the folders that were."""
    files = []
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no file or folder {path}.")
        inside = sorted(path.iterdir()) if path.is_dir() else []
        found = [file for file in inside if file.suffix.lower() in _SUFFIXES and not is_junk(file)]
        if path.is_dir() and not found:
            raise UserError(f"The folder {path} holds no data file ({', '.join(sorted(_SUFFIXES))}).")
        files += found or [path]
    if training_path:
        if not training_path.is_file():
            raise UserError(f"There is no training file {training_path}.")
        files = [file for file in files if not file.samefile(training_path)]
        if not files:
            raise UserError("The test file is the training file. Name another, or leave out --train.")
    files = list(dict.fromkeys(files))
    stems = Counter(file.stem for file in files)
    return [
        LabelledSet(file.stem if stems[file.stem] == 1 else str(file), file, training_path) for file in files
    ]


def _read(path: Path, label: str) -> pd.DataFrame:
    if path.suffix.lower() != ".npz":
        return read_frame(path)
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return as_frame(arrays["X"]).assign(**{label: arrays["y"].ravel()})
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} must hold numeric rows as X and their labels as y, as ADBench's do."
        ) from error


def _pop(frame: pd.DataFrame, name: str, option: str) -> pd.Series:
    found = match_names([name], list(frame.columns))
    if not found:
        raise UserError(f'It has no column "{name}".{did_you_mean(name, frame.columns)} See {option}.')
    return frame.pop(found[name])
