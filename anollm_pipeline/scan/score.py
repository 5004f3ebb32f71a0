"""Score one file with no project, against a file of normal rows or against the file itself."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import average_precision_score, roc_auc_score

from anollm_pipeline.columns.labels import read_labels
from anollm_pipeline.columns.names import fold_name, match_names, renamed
from anollm_pipeline.columns.numbers import Mark
from anollm_pipeline.columns.renames import renames
from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.detectors.split import ANOMALY, NORMAL, UNKNOWN
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.files import ReadOptions, Reject, read_file, write_file
from anollm_pipeline.files.parquet import native_rows
from anollm_pipeline.files.read import report_rejects
from anollm_pipeline.files.xlsx import check_size
from anollm_pipeline.scan.fitting import cross_fitted, trained
from anollm_pipeline.settings import ModelSettings, Role

ADDED = ["anomaly_score", "anomaly_percentile", "anomaly_flag", "anomaly_reason"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scan:
    path: Path
    rows: pd.DataFrame  # as typed
    lines: np.ndarray
    rejects: list[Reject]
    schema: Schema
    scores: pd.DataFrame  # the columns in ADDED, in the order of `rows`
    findings: pd.DataFrame  # as `Detector.findings` gives them
    labels: np.ndarray | None

    def quality(self) -> tuple[float, float] | None:
        """AUC and average precision over the labelled rows, if some are anomalies and some are normal."""
        if self.labels is None or not {ANOMALY, NORMAL} <= set(self.labels):
            return None
        known = self.labels != UNKNOWN
        truth, scores = self.labels[known], self.scores["anomaly_score"][known]
        return float(roc_auc_score(truth, scores)), float(average_precision_score(truth, scores))

    def write(self, out: Path) -> None:
        """The rows in their order, with the scores beside them. A Parquet file's columns keep their types."""
        rows = self._with_values() if out.suffix.lower() == ".xlsx" else self.rows
        table = native_rows(self.path) or pa.Table.from_pandas(rows, preserve_index=False)
        table = table.select([i for i, name in enumerate(table.column_names) if fold_name(name) not in ADDED])
        for name in ADDED:
            table = table.append_column(name, pa.array(self.scores[name]))
        write_file(table, out)

    def _with_values(self) -> pd.DataFrame:
        """Numbers and times in place of their text, in the columns where that loses nothing."""
        typed, rows = self.schema.apply(self.rows), self.rows.copy()
        for name, header in match_names(self.schema.features, rows.columns).items():
            column, values = self.schema.columns[name], typed.values[name]
            is_plain = name not in typed.units | typed.offsets and not (column.unit or column.boolean)
            if column.sql_type != "VARCHAR" and is_plain and values.count() == rows[header].count():
                rows[header] = values.to_numpy()
        return rows


@dataclass(frozen=True)
class _File:
    name: str
    rows: pd.DataFrame
    lines: np.ndarray
    rejects: list[Reject]
    usual_decimal: Mark | None

    def labels(self, label: str | None) -> np.ndarray | None:
        found = match_names([label] if label else [], self.rows.columns)
        return read_labels(self.rows[found[label]], label) if label in found else None


def scan(
    path: Path,
    normal: Path | None,
    settings: ModelSettings,
    options: ReadOptions,
    *,
    label: str | None = None,
    columns: Mapping[str, Role] = {},
    out: Path | None = None,
) -> Scan:
    """No row is scored by a model that learned from it or from its label. Rows too many for `out` are refused."""
    scored = _read(path, options)
    if out and out.suffix.lower() == ".xlsx":
        check_size(len(scored.rows), scored.rows.shape[1] + len(ADDED))
    training = _read(normal, options) if normal else scored
    labels, known = scored.labels(label), training.labels(label)
    if label and labels is None and known is None:
        raise UserError(f'{scored.name} has no column "{label}".{did_you_mean(label, scored.rows.columns)}')
    # The scores of an earlier scan are no features, and neither is the label.
    left_out: dict[str, Role] = dict.fromkeys([*ADDED, *([label] if label else [])], "ignore")
    given = {name: role for name, role in columns.items() if not match_names([name], left_out)} | left_out
    schema = Schema.draft(
        training.rows,
        given,
        decimal=options.decimal,
        date_format=options.date_format,
        usual_decimal=training.usual_decimal,
    )
    _report_columns(schema, given, scored)

    rows = _typed(schema, scored, training)
    training_labels = np.full(len(training.rows), NORMAL)
    if known is not None:
        training_labels[known == ANOMALY] = ANOMALY
    if normal:
        result = trained(settings, schema, _typed(schema, training, training), training_labels).assess(rows)
    else:
        result = cross_fitted(settings, schema, rows, training_labels)
    return Scan(
        path, scored.rows, scored.lines, scored.rejects, schema, result.scores[ADDED], result.findings, labels
    )


def _read(path: Path, options: ReadOptions) -> _File:
    content = read_file(path, options)
    rows, lines, rejects = content.collect()
    rows.columns = renamed(rows.columns, options.aliases)
    report_rejects(path.name, rejects)
    if rows.empty:
        raise UserError(f"{path.name} has a header and no rows.")
    return _File(path.name, rows, lines, rejects, content.usual_decimal)


def _typed(schema: Schema, file: _File, normal: _File) -> Typed:
    present = match_names(schema.columns, file.rows.columns)
    if missing := [name for name in schema.features if name not in present]:
        spare = [name for name in file.rows.columns if name not in present.values()]
        nearest = renames(normal.rows[missing], schema.features, file.rows[spare]).get(missing[0])
        alias = f'If it is now called "{nearest}", pass --alias "{nearest}={missing[0]}". ' if nearest else ""
        raise UserError(
            f'{file.name} lacks the column "{missing[0]}", which the normal rows have. '
            f'{alias}To do without it, pass --column "{missing[0]}=ignore".'
        )
    return schema.apply(file.rows)


def _report_columns(schema: Schema, given: Mapping[str, Role], scored: _File) -> None:
    chosen = match_names(given, schema.columns).values()
    for name, column in schema.columns.items():
        if name not in schema.features and name not in chosen:
            log.warning('Column "%s" is left out of the model: %s.', name, column.why)
    expected = match_names([*schema.columns, *given], scored.rows.columns).values()
    for name in scored.rows.columns:
        if fold_name(name) in ADDED:
            log.warning(
                'Column "%s" is from an earlier scan. It is left out, and replaced in the output.', name
            )
        elif name not in expected:
            log.warning('Column "%s" is not among the normal rows\' columns, so it is not checked.', name)
