"""A scored batch's findings: one file with a line for each, and one with a line for each of their rows."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from anollm_pipeline.findings import wording
from anollm_pipeline.findings.arrays import place_in_run, run_starts
from anollm_pipeline.findings.batch import Findings
from anollm_pipeline.findings.finding import Finding, Rows, total
from anollm_pipeline.findings.kinds import KINDS
from anollm_pipeline.store import finding_ids, id_numbers, parquet, shapes, sql
from anollm_pipeline.store.records import Batch, digest
from anollm_pipeline.store.table import Table

_OF_THE_ROW = ["_row_id", "_batch", "_line", "_cells"]
_NO_ROW = -1  # the position of the one member of a finding that has no rows


def write(
    table: Table, batch: Batch, model: str, folder: Path, findings: Findings, past: pd.DataFrame | None
) -> None:
    """The folder has flagged.parquet. `past` has the `id` and `seq` of the entries that the batch was judged by."""
    lines, members = [], []
    if found := list(map(_with_a_member, findings.found)):
        owner = np.repeat(np.arange(len(found)), [len(finding.rows) for finding in found])
        own = _own_rows(folder, findings, found, owner, batch)
        ids = _ids(found, owner, own, batch, table.layout.derived.scored(batch.id) / "members.parquet")
        names, hosts = pa.array(ids), _each(found, lambda finding: finding.hosts)
        own |= {
            "_finding": names.take(owner),
            "_host": names.take(hosts),
            "_odd": _odd(findings, found, owner),
        }
        members = [parquet.table(shapes.MEMBERS, own | {"_seq": batch.seq}, len(owner))]
        members += _earlier_rows(table, found, names, past, batch)
        starts = np.flatnonzero(run_starts(owner))
        origin = {"_batch": batch.id, "_seq": batch.seq, "_model": model, "_arrived_at": batch.arrived_at}
        named = {"_finding": names, "_lead_row": own["_row_id"].take(starts)}
        described = _described(found, np.split(own["_weight"], starts[1:]))
        lines = [parquet.table(shapes.FINDINGS, described | named | origin, len(found))]
    for name, parts in ("findings", lines), ("members", members):
        with parquet.writer(folder / f"{name}.parquet", shapes.SCORED_FILES[name]) as file:
            if parts:
                file.write_table(pa.concat_tables(parts))


def _with_a_member(finding: Finding) -> Finding:
    """So that a finding with no rows has its state and its money as any other does."""
    if len(finding.rows):
        return finding
    return replace(finding, members=Rows(np.array([_NO_ROW]), np.array([finding.amount])))


def _own_rows(
    folder: Path, findings: Findings, found: list[Finding], owner: np.ndarray, batch: Batch
) -> dict[str, Any]:
    positions = np.concatenate([finding.rows for finding in found])
    places = findings.flagged.index.get_indexer(positions)
    flagged = pq.read_table(folder / "flagged.parquet", columns=_OF_THE_ROW, use_threads=False)
    own: dict[str, Any] = parquet.columns_of(flagged.take(pa.array(places, mask=places < 0)))
    numbers = np.append(id_numbers.to_numbers(flagged["_row_id"]), np.uint64(0))[places]
    if len(rowless := np.flatnonzero(positions == _NO_ROW)):
        cells = own["_cells"].to_pylist()
        for place in rowless:  # what it tells stands for a row's cells
            numbers[place] = finding_ids.number(f"{batch.seq} {found[owner[place]].subject}")
            cells[place] = digest(found[owner[place]].figures)
        own["_cells"] = pa.array(cells)
    # A row that has a finding of its own is judged there, so it adds nothing to the size of a change around it.
    kinds = [KINDS[finding.kind] for finding in found]
    is_own, teaches = (
        np.array([getattr(kind, n) for kind in kinds])[owner] for n in ("is_per_row", "teaches")
    )
    is_apart = teaches & ~is_own & np.isin(positions, positions[is_own])
    return own | {
        "_batch": batch.id,
        "_claim": finding_ids.claims([finding.topic for finding in found], owner, numbers),
        "_place": place_in_run(run_starts(owner)) + 1,
        "priority": np.array([finding.priority for finding in found])[owner],
        "amount": np.concatenate([finding.members.amounts for finding in found]),
        "_weight": np.abs(np.concatenate([finding.members.stakes for finding in found])) * ~is_apart,
        "_party": _each(found, lambda finding: finding.members.parties),
        "_case": _each(found, lambda finding: finding.members.cases),
        "_payment": _each(found, lambda finding: finding.members.payments),
        "_repeats": np.array([finding.members.is_repeat is not None for finding in found])[owner],
        "_is_earlier": False,
    }


def _each(found: list[Finding], numbers: Callable[[Finding], np.ndarray | None]) -> pa.Array:
    """A number for each member, which is null in the findings that have none."""
    given, sizes = list(map(numbers, found)), [len(finding.rows) for finding in found]
    values = np.zeros(sum(sizes), np.int64)
    is_null = np.repeat([each is None for each in given], sizes)
    values[~is_null] = np.concatenate([values[:0], *(n.astype(np.int64) for n in given if n is not None)])
    return pa.array(values, mask=is_null)


def _ids(
    found: list[Finding], owner: np.ndarray, own: dict[str, Any], batch: Batch, before: Path
) -> list[str]:
    claims, fresh = own["_claim"], []
    for finding, its in zip(found, np.split(claims, np.flatnonzero(run_starts(owner))[1:]), strict=True):
        versions = (
            b"" if KINDS[finding.kind].grows else np.append(np.sort(its), batch.seq).astype("<i8").tobytes()
        )
        fresh.append(finding_ids.finding_id(finding.topic, versions))
    if not before.exists():
        return fresh
    earlier = pq.read_table(before, columns=["_finding", "_claim"]).drop_null().to_pandas()
    return finding_ids.carried_over(fresh, pd.DataFrame({"owner": owner, "_claim": claims}), earlier)


def _odd(findings: Findings, found: list[Finding], owner: np.ndarray) -> pa.Array:
    """For each member, the columns that its finding is about, with what was expected where that is the row's own."""
    parts, shared = findings.parts, [list(dict.fromkeys(part.column_name for part in f.parts)) for f in found]
    marks = _each(found, lambda finding: finding.members.marks if KINDS[finding.kind].is_per_row else None)
    marks = marks.fill_null(-1).to_numpy()
    parts = parts[parts["mark"].isin(marks)]
    counts = [*map(len, shared), *np.bincount(parts["mark"], minlength=marks.max() + 1).tolist()]
    columns = [name for names in shared for name in names]
    every = pa.MapArray.from_arrays(
        pa.array(np.append(0, np.cumsum(counts)), pa.int32()),
        pa.array(columns + parts["column_name"].tolist(), pa.string()),
        pa.array([None] * len(columns) + parts["expected"].tolist(), pa.string(), from_pandas=True),
    )
    return every.take(np.where(marks < 0, owner, len(found) + marks))


def _earlier_rows(
    table: Table, found: list[Finding], ids: pa.Array, past: pd.DataFrame | None, batch: Batch
) -> list[pa.Table]:
    """The rows of earlier batches that a case rests on, so that it ends if they are corrected."""
    resting = [(n, f.earlier) for n, f in enumerate(found) if f.earlier and f.earlier.cases is not None]
    if past is None or not (resting := [(n, rows) for n, rows in resting if len(rows.positions)]):
        return []
    entries = past[["id", "seq"]].take(np.concatenate([rows.positions for _, rows in resting]))
    wanted = {
        "_finding": ids.take(np.concatenate([np.full(len(rows.positions), n) for n, rows in resting])),
        "_row_id": id_numbers.to_ids(entries["id"].to_numpy()),
        "_seq": entries["seq"].to_numpy(),
        "_case": np.concatenate([np.asarray(rows.cases) for _, rows in resting]),
        "_payment": np.concatenate([np.asarray(rows.payments) for _, rows in resting]),
    }
    holders = set(entries["seq"].tolist())
    raw = sql.parquet((table.layout.raw(b.id) for b in table.stored() if b.seq in holders), by_name=True)
    with sql.reader() as db:
        db.register("wanted", pa.table(wanted))
        rows = db.sql(f"""
            FROM (SELECT _seq, {", ".join(_OF_THE_ROW)} FROM {raw}) JOIN wanted USING (_row_id, _seq)
            ORDER BY _finding, _case, _payment, _row_id
        """).to_arrow_table()
    columns = parquet.columns_of(rows) | {"_seq": batch.seq, "_is_earlier": True}
    return [parquet.table(shapes.MEMBERS, columns, len(rows))]


def _described(found: list[Finding], weights: list[np.ndarray]) -> dict[str, Any]:
    schema, parties = parquet.arrow_schema(shapes.FINDINGS), (finding.members.parties for finding in found)
    columns = {
        **{name: [getattr(f, name) for f in found] for name in ("kind", "subject", "priority", "reason")},
        **{f"_{name}": [getattr(f, name) for f in found] for name in ("size", "low", "high")},
        **{f"_{name}": [f"{getattr(f, name):016x}" for f in found] for name in ("cause", "wide_cause")},
        "parts": [[part._asdict() for part in finding.parts] for finding in found],
        "figures": [json.dumps(finding.figures, ensure_ascii=False) for finding in found],
        "_like": [wording.likeness(f.kind, f.subject, f.parts, f.figures) for f in found],
        "_total": list(map(total, weights)),
        "_parties": [None if each is None else np.unique(each.view(np.int64)).tolist() for each in parties],
    }
    return {
        name: pa.array(cells, schema.field(name).type, from_pandas=True) for name, cells in columns.items()
    }
