"""Replays a table's stored rows period by period, to show what some settings would have found. It stores nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.detectors import make_detector
from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.detectors.split import CLEARED, NORMAL, hold_out, row_hashes
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.entries import entries_of, recent
from anollm_pipeline.findings.rules import rule_table
from anollm_pipeline.findings.thresholds import Tail
from anollm_pipeline.pipeline.score.chunk import with_settings
from anollm_pipeline.pipeline.train.candidate import with_local_paths
from anollm_pipeline.pipeline.train.selection import for_detector
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.project import TableSettings
from anollm_pipeline.settings import NEED_NO_TRAINING, PRESETS, FindingSettings
from anollm_pipeline.store import sql
from anollm_pipeline.store.records import SOURCES
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

PERIODS = {"month": "M", "week": "W", "day": "D", "batch": None}


@dataclass(frozen=True)
class Period:
    name: str
    rows: int
    findings: pd.DataFrame  # as `Detector.findings` gives them
    flagged: int
    # Of the rows that reviewers called anomalies: how many are flagged, and of how many.
    confirmed: tuple[int, int]
    cleared: tuple[int, int]  # the same for those that they called normal or accepted


def backtest(table: Table, settings: TableSettings, period: str) -> Iterator[Period]:
    """The incoming rows are replayed after the normal ones. With none, the later half of the periods is."""
    typing = table.typing()
    if typing is None:
        raise UserError(f"{table.name} has no typed rows yet. Run `anollm run` first.")
    schema, stored = chunks.model_schema(typing), _newest_rows(table, typing.label)
    rows = for_detector(table, stored, schema)
    is_history = stored["_source"].to_numpy() == "normal"
    time = FindingColumns.draft(schema, rows.take(is_history), settings.model).time
    periods = _periods(rows, stored, time if PERIODS[period] else None, period)
    if is_history.all():
        names = np.unique(periods)
        if len(names) < 2:
            raise UserError(
                f"{table.name} has no incoming rows, and its normal rows are all of one {period}."
            )
        is_history = periods < names[len(names) // 2]
    detector = _detector(table, settings, rows, is_history, stored)

    finder, columns = detector.finder, list(chunks.user_shape(typing))
    if (times := chunks.ignored_times(typing)).columns:
        stored = rule_table(for_detector(table, stored, times), stored)
    counts, earlier, tails = Counts.total([]) if detector.uses_context else None, None, list[Tail]()
    for name in np.unique(periods[~is_history]):
        chosen = (periods == name) & ~is_history
        batch, cells = rows.take(chosen), stored.filter(chosen)
        counts = None if counts is None else counts + detector.summarize(batch)
        _, found = detector.judge(batch, counts, earlier, reversed(tails), cells.select(columns))
        earlier = recent(*[] if earlier is None else [earlier], entries_of(batch, finder.columns))
        tails.append(found.tail)
        flags = found.rows["anomaly_flag"].to_numpy()
        confirmed, cleared = (cells[column].to_numpy() for column in ("_is_anomaly", "_cleared"))
        reviewed = ((int(flags[each].sum()), int(each.sum())) for each in (confirmed, cleared))
        yield Period(str(name), len(batch), found.frame(), int(flags.sum()), *reviewed)


def with_changes(settings: TableSettings, changes: Mapping[str, Any]) -> TableSettings:
    """`changes` are by a setting's dotted name within the table, such as model.preset or rules.betting."""
    given = settings.model_dump(exclude_unset=True, exclude={"model": set(FindingSettings.model_fields)})
    if "model.preset" in changes:  # what the old preset filled in must not outlast it
        filled = PRESETS[settings.model.preset].items()
        given["model"] = {
            name: value for name, value in given["model"].items() if (name, value) not in filled
        }
    for name, value in changes.items():
        *groups, last = name.split(".", 1)
        (given.setdefault(groups[0], {}) if groups else given)[last] = value
    return TableSettings.parse(given)


@sql.retried
def _newest_rows(table: Table, label: str | None) -> pa.Table:
    views, batches = Views(table.layout), table.stored()
    stored = [batch.seq for batch in batches]
    gone = (
        f"SELECT *, '{source}' AS source FROM ({views.removed(b for b in batches if b.source == source)})"
        for source in SOURCES
    )
    with sql.connect() as db:
        return db.sql(f"""
            SELECT typed.*, coalesce(verdicts.is_confirmed, false) AS _is_anomaly,
                coalesce(verdicts.is_decided AND NOT verdicts.is_confirmed, false) AS _cleared,
                coalesce({f"typed.{sql.name(label)}" if label else "NULL"}, false) AS _is_labelled
            FROM ({views.typed()}) AS typed
            LEFT JOIN ({views.findings.row_verdicts()}) AS verdicts USING (_row_id, _cells)
            ANTI JOIN ({" UNION ALL ".join(gone)}) AS gone
                ON gone._row_id = typed._row_id AND gone._seq > typed._seq AND _source = gone.source
            WHERE list_contains({stored}::BIGINT[], _seq)
            QUALIFY row_number() OVER (PARTITION BY _row_id ORDER BY _source = 'normal', _seq DESC) = 1
            ORDER BY _seq, _line
        """).to_arrow_table()


def _periods(rows: Typed, stored: pa.Table, time: str | None, period: str) -> np.ndarray:
    """A name for each row's period, which sorts as periods do. A row with no time goes with the one before it."""
    if time is None:
        batches = stored.select(["_seq", "_batch"]).to_pandas()
        return (batches["_seq"].astype("str").str.zfill(6) + " " + batches["_batch"]).to_numpy(str)
    starts = rows.values[time].ffill().bfill().dt.to_period(PERIODS[period]).dt.start_time
    return np.datetime_as_string(starts.to_numpy(), unit="M" if period == "month" else "D")


def _detector(
    table: Table, settings: TableSettings, rows: Typed, is_history: np.ndarray, stored: pa.Table
) -> Detector:
    """The live model, if it has these settings and learned from no row that is replayed. Or else a new one."""
    own, live = settings.untrained(), table.ledger().live
    if live:
        card, wanted = table.card(live), settings.model.model_dump(mode="json", exclude=set(NEED_NO_TRAINING))
        replayed = set(stored["_batch"].filter(~is_history).unique().to_pylist())
        if wanted.items() <= card.settings.items() and replayed.isdisjoint(card.plan.learned_from):
            return with_settings(table.layout.detector(live), own)
    typing = table.typing()
    assert typing is not None
    is_cleared, is_anomaly, is_labelled = (
        stored[n].to_numpy() for n in ("_cleared", "_is_anomaly", "_is_labelled")
    )
    positions = np.flatnonzero(is_history & ~is_anomaly & (is_cleared | ~is_labelled))[
        -settings.retrain.max_rows :
    ]
    normal, labels = rows.take(positions), np.where(is_cleared[positions], CLEARED, NORMAL)
    detector = make_detector(with_local_paths(settings.model, table.project.root))
    detector.fit_typed(
        chunks.model_schema(typing),
        normal,
        labels,
        hold_out(row_hashes(normal.values), np.ones(len(normal), bool)),
    )
    return detector.set_params(**own)
