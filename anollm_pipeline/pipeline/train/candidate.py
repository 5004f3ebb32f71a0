"""Trains a candidate, and tries it beside a cheap baseline and the live model on the same held-out rows."""

import logging
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.detectors import load_detector, make_detector, quality
from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.detectors.split import NORMAL
from anollm_pipeline.errors import UserError
from anollm_pipeline.migrations.models import can_be_tried_on_held_out_rows
from anollm_pipeline.pipeline.score.chunk import loaded
from anollm_pipeline.pipeline.train.selection import for_detector
from anollm_pipeline.pipeline.train.shards import labels_of, learned_ids, read_faults, read_shards
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.settings import ModelSettings
from anollm_pipeline.store import parquet, shapes
from anollm_pipeline.store.layout import FORMAT_VERSION
from anollm_pipeline.store.records import Card, Plan, Quality, now
from anollm_pipeline.store.table import Table

_BASELINE_ROWS = 5000
_LEAST_TRIED = 5  # normal rows: as many as the smallest table holds out

log = logging.getLogger(__name__)


def train(table: Table, plan: Plan) -> Card:
    """Learn from the plan's shards. The candidate is published whole, and goes live by `promotion.decide`."""
    if table.layout.model(plan.model).exists():
        return table.card(plan.model)
    if not table.layout.shards(plan.model).exists():
        raise UserError(f"The shards for {plan.model} are not written yet. Materialize shards first.")
    typing = table.typing()
    assert typing is not None
    schema = chunks.model_schema(typing)
    stored = parquet.read(table.layout.training / "typed.parquet")
    rows = for_detector(table, stored, schema)
    anomalous, held_out = stored["_is_anomaly"].to_numpy(), stored["_held_out"].to_numpy()

    started = time.perf_counter()
    detector = _fit(table, plan, schema, rows, stored)
    seconds = time.perf_counter() - started
    with table.work.folder(table.layout.model(plan.model)) as folder:
        detector.save(folder / "detector")
        suspects = _suspects(plan, detector, stored.filter(~(anomalous & held_out)))
        parquet.write(folder / table.layout.suspects(plan.model).name, suspects)
        detector = load_detector(folder / "detector")  # one that cannot be loaded must never go live
        card = Card(
            plan=plan,
            trained_at=now(),
            seconds=seconds,
            settings=table.settings.model.model_dump(mode="json"),
            quality=_try(table, detector, rows, stored),
            loss_curve=detector.report_.loss_curve,
            suspects=len(suspects),
            format_version=FORMAT_VERSION,
        )
        card.write(folder / "card.json")
    table.work.remove(table.layout.checkpoints)
    return card


def _fit(table: Table, plan: Plan, schema: Schema, rows: Typed, stored: pa.Table) -> Detector:
    anomalous, held_out = stored["_is_anomaly"].to_numpy(), stored["_held_out"].to_numpy()
    detector = make_detector(with_local_paths(table.settings.model, table.project.root))
    shown = ~(anomalous & held_out)
    labels = labels_of(stored)[shown]
    if table.settings.model.detector != "anollm":
        return detector.fit_typed(schema, rows.take(shown), labels, held_out[shown])
    binner = Binner.model_validate_json((table.layout.training / "bins.json").read_bytes())
    cells = read_shards(table, plan.model)[shown].reset_index(drop=True)
    faults = read_faults(table, stored.select(["_row_id"]).filter(shown))
    return detector.fit_binned(
        schema, rows.take(shown), binner, cells, labels, held_out[shown], table.layout.checkpoints, faults
    )


def with_local_paths(settings: ModelSettings, root: Path) -> ModelSettings:
    """A folder in the project file is relative to the project, wherever the process was started."""
    names = {setting: getattr(settings, setting) for setting in ("base_model", "text_model")}
    folders = {key: str(root / name) for key, name in names.items() if (root / name).is_dir()}
    cache = settings.text_cache and str(root / settings.text_cache)
    return settings.model_copy(update=folders | {"text_cache": cache})


def _suspects(plan: Plan, detector: Detector, shown: pa.Table) -> pa.Table:
    found = detector.suspects_
    origins = parquet.columns_of(shown.select(["_row_id", "_batch"]).take(found["row"].to_numpy("int64")))
    return parquet.table(
        shapes.SUSPECTS, origins | {"_model": plan.model, "reason": found["reason"]}, len(found)
    )


def _try(table: Table, detector: Detector, rows: Typed, stored: pa.Table) -> Quality:
    """On held-out rows that the live model did not learn from either, since each would be its own neighbour."""
    settings, schema = table.settings.model, detector.schema_
    anomalous, held_out = stored["_is_anomaly"].to_numpy(), stored["_held_out"].to_numpy()
    tried, name, live = held_out, table.ledger().live, _comparable_live(table, schema)
    if name and live:
        unseen = held_out & ~stored["_row_id"].to_pandas().isin(learned_ids(table, name)).to_numpy()
        tried, live = (unseen, live) if (unseen & ~anomalous).sum() >= _LEAST_TRIED else (held_out, None)
    known = rows.take(tried & anomalous)
    trial = quality.trial(rows.take(tried & ~anomalous), known, schema.features, settings.random_state)
    baseline = _baseline(settings, schema, rows, np.flatnonzero(~held_out & ~anomalous))
    return Quality(
        against="known anomalies" if len(known) >= quality.MIN_ANOMALIES else "corrupted copies",
        wrong_rows=int(trial[1].sum()),
        auc=quality.auc(detector, *trial),
        baseline=baseline.settings.detector,
        baseline_auc=quality.auc(baseline, *trial),
        live_model=name if live else None,
        live_auc=quality.auc(live, *trial) if live else None,
    )


def _comparable_live(table: Table, schema: Schema) -> Detector | None:
    name = table.ledger().live
    if name is None or not can_be_tried_on_held_out_rows(table.card(name).format_version):
        return None
    try:
        live = loaded(table.layout.detector(name))
    except UserError:  # for which this retrain is the cure
        log.warning("%s cannot be loaded, so the new model is not compared with it.", name)
        return None
    return live if live.schema_.features == schema.features else None


def _baseline(settings: ModelSettings, schema: Schema, rows: Typed, training: np.ndarray) -> Detector:
    name = "iforest" if settings.detector == "knn" else "knn"
    sample = np.random.default_rng(settings.random_state).permutation(training)[:_BASELINE_ROWS]
    baseline = make_detector(
        ModelSettings(detector=name, vectors="tfidf", context=False, random_state=settings.random_state)
    )
    calibrating = np.arange(len(sample)) % 8 == 0
    return baseline.fit_typed(schema, rows.take(sample), np.full(len(sample), NORMAL), calibrating)
