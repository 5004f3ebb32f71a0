"""The binned table of the rows that the next model learns from, and the text shards that it reads."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.detectors import check_table_detector
from anollm_pipeline.detectors.anollm.binning import fit_binner
from anollm_pipeline.detectors.preparation import find_faults
from anollm_pipeline.detectors.quality import MIN_ANOMALIES
from anollm_pipeline.detectors.split import ANOMALY, CLEARED, NORMAL, hold_out
from anollm_pipeline.errors import UserError
from anollm_pipeline.model.sentences import lines
from anollm_pipeline.pipeline.train import policy
from anollm_pipeline.pipeline.train.selection import for_detector, training_rows
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.sources import feeds
from anollm_pipeline.store import parquet, shapes, sql, verdict_log, warehouse
from anollm_pipeline.store.id_numbers import to_numbers
from anollm_pipeline.store.records import Plan, now
from anollm_pipeline.store.table import Table

_SHARD_ROWS = 50_000
_FAULTS = "faults.parquet"


def bin_rows(table: Table, by_sensor: bool = False) -> Plan:
    """Plan a training and bin its rows. An unfinished plan stands for as long as its inputs do."""
    check_table_detector(table.settings.model.detector)
    typing, ledger = table.typing(), table.ledger()
    normal = table.stored("normal")
    if typing is None or not normal:
        raise UserError(f"{table.name} has no normal rows to learn from. {feeds.advice(table, 'normal')}")
    if plan := policy.plan_to_train(table):
        return plan

    inputs = policy.inputs(table)
    planned_at, last_verdict = now(), verdict_log.last_sequence(table)
    with table.work.scratch() as scratch, sql.connect(spill=scratch) as db:
        rows = training_rows(table, typing, db)
    anomalous = rows["_is_anomaly"].to_numpy()
    rows = rows.append_column("_held_out", [_held_out(rows)])
    schema = chunks.model_schema(typing)
    typed = for_detector(table, rows, schema)
    settings, sets_bins, faults = table.settings.model, ~anomalous, None
    if settings.detector == "anollm":  # the faults that it will leave out must not set a column's scale
        faults = find_faults(schema, typed, labels_of(rows), settings)
        sets_bins[faults["row"]] = False
    binner = fit_binner(schema, typed.take(sets_bins), settings)
    cells = binner.transform(typed)
    plan = Plan(
        model=f"v{len(ledger.decisions) + 1}",
        recipe=policy.recipe(table),
        inputs=inputs,
        planned_at=planned_at,
        batches=[batch.id for batch in normal],
        learned_from=rows["_batch"].unique().to_pylist(),
        normal_rows=int((~anomalous).sum()),
        known_anomalies=int(anomalous.sum()),
        last_verdict=last_verdict,
        by_sensor=by_sensor,
    )
    for abandoned in table.layout.model(plan.model), table.layout.shards(plan.model):
        table.work.remove(abandoned)
    with table.work.folder(table.layout.training) as folder:
        shape = dict.fromkeys(cells, "VARCHAR") | shapes.BINNED
        binned = parquet.table(shape, parquet.columns_of(rows) | dict(cells.items()), len(rows))
        parquet.write(folder / "binned.parquet", binned)
        parquet.write(folder / "typed.parquet", rows)
        if faults is not None:  # by id and batch, so that a drop removes them with their rows
            origins = rows.select(["_row_id", "_batch"]).take(faults["row"].to_numpy("int64"))
            parquet.write(folder / _FAULTS, origins.append_column("clause", pa.array(faults["clause"])))
        (folder / "bins.json").write_text(binner.model_dump_json(), encoding="utf-8")
        plan.write(folder / "plan.json")
    warehouse.prepare(table.project)
    return plan


def write_shards(table: Table, plan: Plan) -> None:
    """A shard keeps a row's cells apart, as their order changes at every step, beside one readable line."""
    if not table.layout.shards(plan.model).exists():
        binned = parquet.read(table.layout.training / "binned.parquet")
        with table.work.folder(table.layout.shards(plan.model)) as folder:
            for number, start in enumerate(range(0, len(binned), _SHARD_ROWS)):
                rows = binned.slice(start, _SHARD_ROWS)
                sentences = lines(rows.drop_columns(list(shapes.BINNED)).to_pandas())
                parquet.write(
                    folder / f"{number:05}.parquet", rows.append_column("_sentence", pa.array(sentences))
                )


def learned_ids(table: Table, model: str) -> list[str]:
    """The rows that a model learned from."""
    if not (files := list(table.layout.shards(model).glob("*.parquet"))):
        return []
    with sql.reader() as db:
        found = db.sql(f"SELECT _row_id FROM {sql.parquet(files)} WHERE NOT _held_out")
        return found.to_arrow_table()["_row_id"].to_pylist()


def read_shards(table: Table, model: str) -> pd.DataFrame:
    shards = map(parquet.read, sorted(table.layout.shards(model).iterdir()))
    return pa.concat_tables(shard.drop_columns("_sentence") for shard in shards).to_pandas()


def read_faults(table: Table, rows: pa.Table) -> pd.DataFrame | None:
    """What `find_faults` gave for the plan, by position in `rows`. None if it was not asked."""
    if not (file := table.layout.training / _FAULTS).exists():
        return None
    faults = parquet.read(file)
    positions = pc.index_in(faults["_row_id"], rows["_row_id"]).to_numpy().astype("int64")
    return faults.select(["clause"]).to_pandas().assign(row=positions)


def labels_of(rows: pa.Table) -> np.ndarray:
    return np.select(
        [rows["_is_anomaly"].to_numpy(), rows["_cleared"].to_numpy()], [ANOMALY, CLEARED], NORMAL
    )


def _held_out(rows: pa.Table) -> np.ndarray:
    """Cleared rows always train: they were flagged once, and would inflate the threshold."""
    hashes = to_numbers(rows["_row_id"])
    anomalous = rows["_is_anomaly"].to_numpy()
    held_out = hold_out(hashes, ~anomalous & ~rows["_cleared"].to_numpy())
    # A model is judged only on anomalies that it did not learn from, so a quarter stay out if that is enough.
    if anomalous.sum() >= 4 * MIN_ANOMALIES:
        held_out |= anomalous & (hashes <= np.quantile(hashes[anomalous], 0.25, method="higher"))
    return held_out
