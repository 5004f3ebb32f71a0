"""Findings on tables that would make a search of all pairs take for ever, and what they add to a score."""

import tracemalloc
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.speed.timing import Bench, case, costs, seconds

_CARDS, _MERCHANTS = 500, 2000
_START = pd.Timestamp("2026-07-01")


def payments(rows: int, start: pd.Timestamp = _START, days: int = 30, seed: int = 1) -> pd.DataFrame:
    """Evenly spread over cards, of which each has 20 merchants, and over days and amounts."""
    random = np.random.default_rng(seed)
    card = random.integers(_CARDS, size=rows)
    merchant = (4 * card + random.integers(20, size=rows)) % _MERCHANTS
    columns = {
        "date": start + pd.to_timedelta(random.integers(days, size=rows), "D"),
        "card": "card " + pd.Series(card).astype("str"),
        "merchant": "shop " + pd.Series(merchant).astype("str"),
        "invoice": "R-" + pd.Series(random.integers(10**8, 10**9, rows)).astype("str"),
        "amount": random.lognormal(3 + merchant % 3, 0.6).round(2),
    }
    return pd.DataFrame(columns)


@cache
def _model(history_rows: int) -> Any:
    from anollm_pipeline import AnoLLM

    history = payments(history_rows, _START - pd.Timedelta(days=180), days=180, seed=0)
    names = {"time": "date", "amount": "amount", "parties": ["card", "merchant"], "reference": "invoice"}
    model = AnoLLM("small", steps=100, random_state=0, **names).fit(history, columns={"invoice": "id"})
    model.findings(payments(1000))
    return model


def _beside_even_rows(bench: Bench, work: str, rows: int, **cells: object) -> str:
    model, even = _model(bench.scaled(30_000, least=10_000)), payments(rows)
    uneven = even.assign(**cells)
    taken = [seconds(lambda each=each: model.findings(each)) for each in (uneven, even)]
    return costs(f"`small` findings: {work}", taken[0], "evenly spread rows", taken[1])


@case
def one_party(bench: Bench) -> Iterator[str]:
    rows = bench.scaled(1_000_000, least=1000)
    yield _beside_even_rows(
        bench, f"one card and merchant with {rows:,} rows", rows, card="card 0", merchant="shop 0"
    )


@case
def equal_amounts(bench: Bench) -> Iterator[str]:
    rows = bench.scaled(100_000, least=1000)
    yield _beside_even_rows(bench, f"{rows:,} equal amounts", rows, amount=19.99)
    one_pair = {"card": "card 0", "merchant": "shop 0"}
    yield _beside_even_rows(bench, "the same, of one card and merchant", rows, amount=19.99, **one_pair)


@case
def scheme_memory(bench: Bench) -> Iterator[str]:
    """NumPy's arrays at their peak. Arrow's, which hold the references, are not traced."""
    from anollm_pipeline.findings.entries import entries_of
    from anollm_pipeline.findings.schemes import find_schemes

    model, rows = _model(bench.scaled(30_000, least=10_000)), bench.scaled(500_000, least=20_000)
    batch, past = (
        entries_of(model.schema_.apply(payments(rows)), model.finding_columns_),
        model.history_.entries,
    )
    tracemalloc.start()
    list(find_schemes(batch, past, model.finding_columns_, model.settings, batch["amount"].median()))
    peak = tracemalloc.get_traced_memory()[1] / (rows + len(past))
    tracemalloc.stop()
    own = batch.memory_usage(deep=True).sum() / rows
    yield costs("Peak memory of the search for schemes, a row", peak, "the row's entry", own, unit="bytes")
