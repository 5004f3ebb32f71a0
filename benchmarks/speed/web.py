"""The review page, through `anollm serve`, over 100,000 scored rows and over ten million.

One night of synthetic card purchases is scored. The others are copies of its files with new ids and later dates, but
for the typed rows, which no page reads. No finding has a verdict at first, so the inbox grows as the rows do.
"""

import re
import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from anollm_pipeline.project import Project
from anollm_pipeline.store import shapes
from anollm_pipeline.store.table import Table
from benchmarks.speed.projects import import_dagster, land, new_project, run
from benchmarks.speed.timing import Bench, case, costs, seconds

_NIGHT, _FEW_NIGHTS, _NIGHTS = 25_000, 4, 400
_TRIES = 11
_SETTINGS = """key = "id"
time = "date"
amount = "amount"
parties = ["card", "merchant"]
model = {preset = "small", steps = 100}"""


@case
def review_page(bench: Bench) -> Iterator[str]:
    from tests.web.serving import Client, started

    night = bench.scaled(_NIGHT, least=2000)
    small, large = _projects(bench.scratch / "web", night, bench.scaled(_NIGHTS, least=2 * _FEW_NIGHTS))
    with ExitStack() as stack:
        clients, first = [], []
        for root in small, large:
            began = time.perf_counter()
            link = stack.enter_context(started(root))
            clients.append(Client(link.split("/?")[0], link))  # which opens the inbox
            first.append(time.perf_counter() - began)
        found = _times(clients)
    few, many = (f"{sum(s.rows for s in _table(root).scorings()):,}" for root in (small, large))
    for work, (in_small, in_large) in found.items():
        yield costs(f"{work}, over {many} scored rows", 1000 * in_large, f"Over {few}", 1000 * in_small, "ms")
    for work in "The inbox", "A finding's page":
        yield costs(f"{work}, over {many} scored rows", found[work][1], "`import dagster`", import_dagster())
    yield costs(
        f"From `serve` to the first inbox, over {many} scored rows", first[1], f"Over {few}", first[0]
    )
    shutil.rmtree(bench.scratch / "web")


def _times(clients: list) -> dict[str, list[float]]:
    """The median for each page and server. Each finding is opened once, and the servers take turns."""
    times: dict[str, list[list[float]]] = defaultdict(lambda: [[] for _ in clients])
    for turn in range(_TRIES):
        for place, client in enumerate(clients):

            def get(path: str, client=client) -> None:
                client.get(path).raise_for_status()

            def decide(box: str, client=client) -> None:
                client.post("/t/", finding=box, verdict="pending").raise_for_status()

            boxes = re.findall(r'name="finding" value="(.*?)"', client.get("/t/").text)
            box = boxes[turn * len(boxes) // _TRIES]
            works = {
                "The inbox": partial(get, "/t/"),
                "A finding's page": partial(get, f"/t/findings/{box.split()[0]}"),
                "A search of the inbox": partial(get, f"/t/?search=shop+{turn}"),
                "A verdict and the page after it": partial(decide, box),
            }
            for work, do in works.items():
                times[work][place].append(seconds(do))
    return {work: list(map(statistics.median, each)) for work, each in times.items()}


def _projects(folder: Path, night: int, nights: int) -> tuple[Path, Path]:
    small = new_project(folder / "small", _purchases(night, 0, "2025-12-31"), _SETTINGS)
    land(small, "night", _purchases(night, 1, "2026-01-01"))
    run(small)
    shutil.rmtree(small / "warehouse" / "dagster")  # which would be told of every copied night
    large = shutil.copytree(small, folder / "large")
    _repeat(_table(small), _FEW_NIGHTS)
    _repeat(_table(large), nights)
    return small, large


def _purchases(rows: int, seed: int, day: str) -> pd.DataFrame:
    """One day's. With the seed 1, one row in 300 has a slipped decimal point, and one in 150 a wrong department."""
    random = np.random.default_rng(seed)
    card, merchant = random.integers(0, 500, rows), (300 * random.random(rows) ** 2).astype(int)
    amounts = (5 + merchant % 90) * random.lognormal(0, 0.4, rows)
    payer = np.where(random.random(rows) < seed / 150, random.permutation(card), card)
    return pd.DataFrame(
        {
            "id": [f"P{seed}-{number}" for number in range(rows)],
            "date": pd.Timestamp(day) + pd.to_timedelta(random.integers(0, 24 * 60, rows), "min"),
            "card": [f"card {number}" for number in card],
            "department": [f"department {number % 12}" for number in payer],
            "merchant": [f"shop {number}" for number in merchant],
            "expense": [f"expense {number % 25}" for number in merchant],
            "amount": np.where(random.random(rows) < seed / 300, 100 * amounts, amounts).round(2),
        }
    )


def _table(root: Path) -> Table:
    return Table(Project.load(root), "t")


def _repeat(table: Table, nights: int) -> None:
    layout, [batch], [scoring] = table.layout, table.stored("incoming"), table.scorings()
    raw = pq.read_table(layout.raw(batch.id))
    scored = {
        name: pq.read_table(layout.derived.scored(batch.id) / f"{name}.parquet")
        for name in shapes.SCORED_FILES
    }

    def write(night: int) -> None:
        copy = batch.but(id=f"night-{night}", file=f"night-{night}.csv", seq=batch.seq + night)
        folder = layout.derived.scored(copy.id)
        for path, rows in [
            (layout.raw(copy.id), raw),
            *((folder / f"{n}.parquet", r) for n, r in scored.items()),
        ]:
            path.parent.mkdir(exist_ok=True)
            repetitive = [
                name for name in rows.column_names if name not in ("_row_id", "_cells", "id", "_line")
            ]
            pq.write_table(_moved(rows, night, copy.id, copy.seq), path, use_dictionary=repetitive)
        copy.write(layout.batch(copy.id) / "batch.json")
        scoring.but(batch=copy.id, sequence=scoring.sequence + night).write(folder / "scoring.json")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(1, nights)))


def _moved(rows: pa.Table, night: int, batch: str, seq: int) -> pa.Table:
    """The rows as another night's, whose findings have causes of their own."""
    for place, (name, cells) in enumerate(zip(rows.column_names, rows.columns, strict=True)):
        if name in ("_row_id", "_lead_row", "_finding", "_host", "_cause", "_wide_cause", "id"):
            cells = pc.binary_replace_slice(cells, 2, 2, f"{night:03x}")
        elif name == "_claim":
            cells = pc.bit_wise_xor(cells, night << 32)
        elif name in ("_batch", "_seq"):
            cells = pa.repeat(pa.scalar(batch if name == "_batch" else seq, cells.type), len(rows))
        elif name == "date" and pa.types.is_timestamp(cells.type):
            cells = pc.add(cells, pa.scalar(timedelta(days=night)))
        rows = rows.set_column(place, name, cells)
    return rows
