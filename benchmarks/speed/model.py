"""The model through Python."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from anollm_pipeline import AnoLLM
from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.evidence.checks.formula_search import find_formulas
from anollm_pipeline.model.hub import quiet_transformers
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.settings import ModelSettings
from benchmarks.speed.timing import Bench, case, costs, faster, numbers, process, seconds
from tests.model.plain_method import plain_scores, standardised

_PLAIN = "the plain method"


@case
def presets(bench: Bench) -> Iterator[str]:
    """The plain method is SmolLM-135M in fp32, with a whole forward pass for each of 21 orders."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    quiet_transformers()
    name, count = ModelSettings().base_model, bench.scaled(20_000, least=200)
    normal, rows = numbers(count), numbers(count, seed=1)
    network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer, cells = AutoTokenizer.from_pretrained(name), standardised(normal, rows[: bench.scaled(32)])
    orders = [np.random.default_rng(seed).permutation(10) for seed in range(21)]
    plain_scores(network, tokenizer, cells[:1], orders[:2])
    timed = cells[: bench.scaled(4)]
    plain_rate = len(timed) / seconds(lambda: plain_scores(network, tokenizer, timed, orders))

    optimizer = torch.optim.AdamW(network.parameters(), 5e-5)
    sentences = [
        ", ".join(f"{column} is {cell}" for column, cell in row.items()) for _, row in cells.iterrows()
    ]
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(sentences, padding=True, return_tensors="pt")

    def step() -> None:
        optimizer.zero_grad()
        network(
            **batch, labels=batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        ).loss.backward()
        optimizer.step()

    plain_training = 2000 * seconds(step, repeat=2)

    fast = AnoLLM()
    training = seconds(lambda: fast.fit(normal))
    scoring = seconds(lambda: fast.decision_function(rows), repeat=2)
    yield faster("`fast` scoring, 10 columns", len(rows) / scoring, _PLAIN, plain_rate)
    one_row = min(seconds(partial(fast.decision_function, rows[row : row + 1])) for row in range(100))
    yield faster("`fast` scoring, one row at a time", 1 / one_row, _PLAIN, plain_rate)
    yield costs(
        f"`fast` training, {count:,} rows", training, f"{_PLAIN}, from one step of 2,000", plain_training
    )
    yield costs(
        "`fast` with a reason for every row", seconds(lambda: fast.assess(rows), 2), "scores alone", scoring
    )

    paper, few = AnoLLM("paper", steps=1, batch_size=1).fit(normal[:20]), rows[: bench.scaled(20)]
    paper_rate = len(few) / seconds(lambda: paper.decision_function(few))
    yield faster("`paper` scoring, 10 columns", paper_rate, _PLAIN, plain_rate)


@case
def small(bench: Bench) -> Iterator[str]:
    from pyod.models.knn import KNN

    normal, rows = numbers(bench.scaled(100_000, least=500)), numbers(bench.scaled(50_000), seed=1)
    model, work = AnoLLM("small").fit(normal), f"`small` scoring, 10 numbers, {len(normal):,} training rows"

    def both(jobs: int) -> tuple[float, float]:
        knn = KNN(n_jobs=jobs).fit(normal.to_numpy())
        ours = seconds(lambda: model.decision_function(rows), repeat=3)
        return ours, seconds(lambda: knn.decision_function(rows.to_numpy()), repeat=3)

    threads = torch.get_num_threads()
    with threadpool_limits(1):
        torch.set_num_threads(1)
        ours, theirs = both(jobs=1)
    torch.set_num_threads(threads)
    yield faster(f"{work}, one core", len(rows) / ours, "PyOD KNN", len(rows) / theirs)
    alone, theirs = both(jobs=-1)
    yield faster(f"{work}, all cores", len(rows) / alone, "PyOD KNN with `n_jobs=-1`", len(rows) / theirs)
    yield costs(
        "`small` with a reason for every row", seconds(lambda: model.assess(rows), 3), "scores alone", alone
    )


@case
def cards(bench: Bench) -> Iterator[str]:
    """A model remembers the names that it has read, so `fast` is timed both freshly loaded and once more."""
    from anollm_pipeline.detectors import make_detector

    history, rows = (
        pd.read_parquet(bench.data / "cards" / f"{name}.parquet") for name in ("history", "planted")
    )
    history, rows = (table[: bench.scaled(len(table), least=500)] for table in (history, rows))
    model, knn = AnoLLM("small").fit(history), make_detector(ModelSettings(detector="knn")).fit(history)
    AnoLLM().fit(history).save(saved := bench.scratch / "cards_model")

    def each_in_turn() -> list[float]:
        fast = AnoLLM.load(saved)
        works = knn.decision_function, model.decision_function, fast.assess, fast.assess
        return [seconds(partial(work, rows)) for work in works]

    theirs, small, fresh, again = len(rows) / np.min([each_in_turn() for _ in range(5)], axis=0)
    baseline = "PyOD KNN on its one-hot form"
    yield faster("`small` scoring the card data", small, baseline, theirs)
    baseline += ", scores alone"
    yield faster("`fast` on the card data, with context, findings and reasons", fresh, baseline, theirs)
    yield faster("the same, once its new names have been read", again, baseline, theirs)


@case
def text(bench: Bench) -> Iterator[str]:
    from sentence_transformers import SentenceTransformer

    from anollm_pipeline.model.text_model import ENGLISH

    rng = np.random.default_rng(0)
    words = (
        "lunch taxi hotel fuel with the team client visit to from office train paper for new van late night"
    )
    count = bench.scaled(5000, least=250)
    memos = [" ".join(rng.choice(words.split(), rng.integers(6, 12))) for _ in range(count)]
    table = pd.DataFrame({"memo": memos}).drop_duplicates()
    model, rows = AnoLLM(columns={"memo": "text"}).fit(table[: count // 5]), table[count // 5 :]
    encoder = SentenceTransformer(ENGLISH, device="cpu")
    ours = seconds(lambda: model.decision_function(rows), repeat=2)
    theirs = seconds(lambda: encoder.encode(rows["memo"].tolist()), repeat=2)
    yield faster(
        "`fast` scoring short texts with no repeats",
        len(rows) / ours,
        "sentence-transformers",
        len(rows) / theirs,
    )


@case
def sizes(bench: Bench) -> Iterator[str]:
    """Each in a process of its own, which trains `small` and scores the same rows."""

    def run(table: pd.DataFrame) -> tuple[float, float]:
        table.to_parquet(path := bench.scratch / "table.parquet")
        script = (
            f"import pandas; from anollm_pipeline import AnoLLM; rows = pandas.read_parquet('{path}');"
            "AnoLLM('small', columns={'shop': 'category'} if 'shop' in rows else {}).fit(rows).assess(rows)"
        )
        return process(sys.executable, "-c", script)

    long, short = bench.scaled(400_000, least=4000), bench.scaled(5000, least=200)

    def shops(count: int) -> pd.DataFrame:
        names = np.random.default_rng(0).permutation(long) % count
        return numbers(long, 3).assign(shop=[f"shop {name}" for name in names])

    for work, large, baseline, base in (
        ("300 columns", numbers(short, 300), "30 columns", numbers(short, 30)),
        (
            f"A category with {long // 2:,} values",
            shops(long // 2),
            f"{long // 200:,} values",
            shops(long // 200),
        ),
    ):
        for ours, theirs, unit in zip(run(large), run(base), ("s", "MB"), strict=True):
            yield costs(f"{work}: train and score", ours, baseline, theirs, unit)


@case
def relations(bench: Bench) -> Iterator[str]:
    """Each table has one sum and one product among its numbers, which must be found."""

    def search(count: int) -> float:
        table = numbers(bench.scaled(20_000, least=500), count)
        table["x0"], table["x1"] = table["x7"] + table["x21"], (table["x12"] * table["x29"]).round(2)
        rows, found = Schema.draft(table, {}).apply(table), []
        taken = seconds(lambda: found.append(find_formulas(Cells(rows), list(table), [])), repeat=2)
        if missed := {"x0", "x1"} - {formula.target for formula in found[0]}:
            raise RuntimeError(f"Among {count} numbers, no relation was found for {sorted(missed)}.")
        return taken

    yield costs("Finding relations among 300 numbers", search(300), "among 30", search(30))
