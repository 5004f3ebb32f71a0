"""Makes stored findings of format 2's rows. What it kept only in a sentence is read out of that here, once."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.findings import wording
from anollm_pipeline.findings.arrays import numbered, order_by, place_in_run, run_starts, sum_by
from anollm_pipeline.findings.cells import BLANK, hashed, joined, plain
from anollm_pipeline.findings.finding import Part, total
from anollm_pipeline.store import finding_ids, id_numbers, parquet, shapes

_ASIDES = re.compile(r'"[^"]*"|\(expected [^;]*')  # cells and expectations, which may hold any word
_FAR = 10  # the factor by which a verdict on a rare value reached
_PER_ROW, _NAMED, _SCHEMES = ("row", "check"), ("rule", "change", "burst"), ("duplicate", "split", "burst")


class _Batch(NamedTuple):
    drafted: dict[str, Any]  # the model's finding columns
    columns: list[str]
    parties: dict[str, np.ndarray]  # the cells of each member
    tops: dict[str, dict[str, Part]]  # by row and column, the flagged rows' lines of the view `reasons`


def parties_and_amounts(rows: pd.DataFrame, drafted: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Of scored rows, as their entries had them. `drafted` are the model's finding columns."""
    blank = np.full(len(rows), BLANK)
    actor, *partners = [hashed(rows[n]) if n in rows else blank for n in drafted.get("parties", ())] or [
        blank
    ]
    amounts = rows.get(drafted.get("amount"), pd.Series(np.nan, rows.index))
    pairs = joined(actor, joined(blank, *partners)).view(np.int64)
    return pairs, pd.to_numeric(amounts, errors="coerce").to_numpy(float)


def converted(folder: Path, drafted: dict[str, Any]) -> tuple[pa.Table, pa.Table]:
    """The lines of findings.parquet and of members.parquet, from a scored folder of format 2."""
    old, flagged = (parquet.read(folder / f"{name}.parquet").to_pandas() for name in ("members", "flagged"))
    if old.empty:
        return parquet.table(shapes.FINDINGS, {}, 0), parquet.table(shapes.MEMBERS, {}, 0)
    old, cells = _lead_first(old, flagged.set_index("_row_id").loc[old["_row_id"]].reset_index(), drafted)
    owner = numbered(old["_finding"].to_numpy())
    money, starts = _money(old, owner), np.flatnonzero(run_starts(owner))
    batch = _Batch(
        drafted,
        [name for name in cells if name not in shapes.SCORES],
        {name: cells[name].to_numpy() for name in drafted.get("parties", ()) if name in cells},
        _top_cells(folder, old["_row_id"]),
    )
    rows, said = old["_row_id"].tolist(), cells["anomaly_reason"].fillna(old["reason"]).tolist()
    shares, pairs, lines, odd = old["amount"].to_numpy(), old["_party"].to_numpy(), [], []
    for first, start, end in zip(
        old.take(starts).to_dict("records"), starts, [*starts[1:], len(old)], strict=True
    ):
        odd += _odd_cells(first, rows[start:end], said[start:end], batch)
        line = _line(first, int(start), [name for name, _ in odd[start]], total(shares[start:end]), batch)
        parties = np.unique(pairs[start:end]).tolist() if line["is_of_parties"] else None
        lines.append(line | {"_total": total(money["_weight"][start:end]), "_parties": parties})
    topics = [
        f"{each['kind']} {each['_wide_cause']}" if each["kind"] in _NAMED else str(each["kind"])
        for each in lines
    ]
    members = (
        dict(old.items())
        | money
        | {
            "_claim": finding_ids.claims(topics, owner, id_numbers.to_numbers(pa.array(rows))),
            "_place": place_in_run(run_starts(owner)) + 1,
            "_party": pa.array(pairs, mask=~np.array([each["is_of_parties"] for each in lines])[owner]),
            "_odd": pa.array(odd, parquet.arrow_schema(shapes.MEMBERS).field("_odd").type),
            "_is_earlier": False,
        }
    )
    findings = pa.Table.from_pandas(pd.DataFrame(lines), parquet.arrow_schema(shapes.FINDINGS), nthreads=1)
    return findings.replace_schema_metadata(), parquet.table(shapes.MEMBERS, members, len(old))


def _lead_first(
    old: pd.DataFrame, cells: pd.DataFrame, drafted: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The members and their cells by finding, each from the row that its reason tells of, or else its largest."""
    pairs, amounts = parties_and_amounts(cells, drafted)
    old, is_per_row = (
        old.assign(_party=pairs, own_amount=amounts, _line=cells["_line"]),
        old["kind"].isin(_PER_ROW),
    )
    both = zip(old["reason"], cells["anomaly_reason"].fillna("\0"), strict=True)
    is_told = np.array([reason.startswith(own.split(". ")[0]) for reason, own in both]) & is_per_row
    size = np.where(is_per_row, cells["anomaly_score"], np.nan_to_num(np.abs(amounts)))
    order = np.lexsort((-old["_line"], -size, ~is_told, numbered(old["_finding"].to_numpy())))
    return old.take(order).reset_index(drop=True), cells.take(order).reset_index(drop=True)


def _line(first: dict[str, Any], place: int, odd: list[str], amount: float, batch: _Batch) -> dict[str, Any]:
    """`first` is the old line of the lead row, and `place` its position."""
    kind, tops = first["kind"], batch.tops.get(first["_row_id"], {})
    parts = [tops[name] if kind in _PER_ROW else Part(name) for name in odd]
    is_rare = kind in _PER_ROW and _is_rare(first)
    is_flood = kind == "check" and first["_cause"] == first["_wide_cause"]
    is_of_parties = bool(batch.parties) and not (is_rare or is_flood or kind in ("change", "burst"))
    named = [name for name in batch.parties if is_of_parties or (kind == "burst" and name in odd)]
    subject = wording.subject((name, plain(batch.parties[name][place])) for name in named) or next(
        iter(odd), None
    )
    figures = {"rows": first["_rows"], "amount": plain(amount), "is_rare": is_rare}
    if rule := re.match(r'meets the rule "(.*?)"(?::|\.|$)', first["reason"]):
        figures["rule"] = rule[1]
    return first | {
        "subject": subject,
        "parts": [part._asdict() for part in parts],
        "figures": json.dumps(figures, ensure_ascii=False),
        "_lead_row": first["_row_id"],
        "_like": wording.likeness(kind, subject, parts, {"rule": ""} | figures),
        "_size": np.nan
        if kind in _SCHEMES
        else first["_size"],  # a scheme's was its money, which `_total` bounds
        "is_of_parties": is_of_parties,
    }


def _top_cells(folder: Path, row_ids: pd.Series) -> dict[str, dict[str, Part]]:
    found, wanted = dict[str, dict[str, Part]](), pa.array(row_ids.tolist(), pa.large_string())
    for chunk in parquet.chunks(folder / "reasons.parquet", ["_row_id", "column_name", "value", "expected"]):
        for line in chunk.filter(pc.is_in(chunk["_row_id"].cast(wanted.type), wanted)).to_pylist():
            row = found.setdefault(line.pop("_row_id"), {})
            row[line["column_name"]] = Part(**line)
    return found


def _odd_cells(
    first: dict[str, Any], rows: list[str], said: list[str], batch: _Batch
) -> list[list[tuple[str, str | None]]]:
    """For each row of a finding, the columns that it is about, with what was expected there."""
    kind, reason = first["kind"], first["reason"]
    if kind in _PER_ROW:
        tops = (batch.tops.get(row, {}) for row in rows)
        return [
            [(n, top[n].expected) for n in _named(own, top, " is ")]
            for top, own in zip(tops, said, strict=True)
        ]
    if roles := {"duplicate": ("amount", "reference"), "split": ("amount",)}.get(kind):
        names = [batch.drafted[role] for role in roles if batch.drafted.get(role)]
    elif kind == "burst":  # it starts with its party
        names = _named(_ASIDES.sub('""', reason).partition(":")[0], batch.parties, " ")
    else:
        names = _named(reason, batch.columns, " (?:is|has) ")
    return [[(name, None) for name in names]] * len(rows)


def _named(reason: str, columns: Collection[str], then: str) -> list[str]:
    """Longer names first, so that "amount" is not found in "net amount"."""
    words, found = _ASIDES.sub('""', reason), set()
    for name in sorted((name for name in columns if name in words), key=len, reverse=True):
        words, times = re.subn(rf"(?<!\w){re.escape(name)}{then}", '""', words)
        found |= {name} if times else set()
    return [name for name in columns if name in found]


def _is_rare(line: dict[str, Any]) -> bool:
    """Only a rare value's verdict reached so far, or had a range and no size of its own."""
    if line["_size"] > 0:
        return bool(np.isclose(line["_high"], _FAR * line["_size"]))
    return bool(line["_cause"] == line["_wide_cause"] and np.isnan(line["_size"]) and line["_high"] > 0)


def _money(old: pd.DataFrame, owner: np.ndarray) -> dict[str, Any]:
    """A duplicate's amount was spread evenly. Where equal rows account for it, each gets its own, as a case."""
    shares, own, kinds = old["amount"].to_numpy(), old["own_amount"].to_numpy(), old["kind"]
    cases = numbered(joined(owner, old["_party"].to_numpy(), own.view(np.uint64)))
    order, payments = order_by(cases), np.empty(len(old), int)
    payments[order[::-1]] = place_in_run(run_starts(cases[order[::-1]]))  # the lead row is the last repeat
    is_case = sum_by(cases, np.ones(len(old))) > 1
    stakes = own * ((payments > 0) | ~is_case)
    adds_up = kinds.eq("duplicate").to_numpy() & np.isclose(sum_by(owner, stakes), sum_by(owner, shares))
    is_case &= adds_up
    is_apart = (kinds.eq("change") & old["_row_id"].isin(old["_row_id"][kinds.isin(_PER_ROW)])).to_numpy()
    return {
        "amount": np.where(adds_up, own, shares),
        "_weight": np.abs(np.where(adds_up, stakes, shares)) * ~is_apart,
        "_case": pa.array(cases, mask=~is_case),
        "_payment": pa.array(payments, mask=~is_case),
        "_repeats": is_case,
    }
