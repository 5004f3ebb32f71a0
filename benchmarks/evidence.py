"""Accuracy on wrong cells, real fraud and new names, and what each signal adds. It resumes where it stopped.

python -m benchmarks.evidence DATA_FOLDER [--preset small] [--seed 0] [--out FOLDER] [SUITE...]
"""

import argparse
import json
import logging
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from anollm_pipeline import AnoLLM
from anollm_pipeline.bench.protocol import Protocol
from anollm_pipeline.bench.sets import LabelledSet
from anollm_pipeline.profile.cells import Cells

# No weight was chosen on these.
KEPT_ASIDE = "breastw forestcover http lymphography optdigits satellite shuttle vertebral wine".split()  # noqa: SIM905
DIRTY = "annthyroid breastw cardio ionosphere letter mammography pendigits pima satellite thyroid".split()  # noqa: SIM905


def explanations(model, rows):
    """`explain`, whole and with each kind of signal left out in turn. Each signal is measured once."""
    typed, scorer = model._typed(rows), model.scorer_
    context = model.context_of(typed)
    combiner = scorer.combiner if context is None else scorer.combiner.with_context(context)
    parts = combiner.measure(scorer.encode(Cells(typed)))
    whole, columns = model.explain(rows), [field.column for field in model.binner_.fields]
    found = {"all": whole}
    for kind in dict.fromkeys(map(type, combiner.signals)):
        kept = [
            part * (type(signal) is not kind) for signal, part in zip(combiner.signals, parts, strict=True)
        ]
        lost = pd.DataFrame((combiner.total(parts) - combiner.total(kept)).T, columns, rows.index)
        found[kind.__name__] = whole.sub(lost.groupby(level=0).sum().T, fill_value=0)
    return found


def by_row(metric, truth, model, rows):
    return {name: metric(truth, cells.sum(axis=1)) for name, cells in explanations(model, rows).items()}


def sales(data, fit, seed):
    history, rows = (pd.read_parquet(data / f"sales/{name}.parquet") for name in ("history", "inspected"))
    return {"sales": by_row(average_precision_score, rows.pop("is_anomaly"), fit(history), rows)}


def cards(data, fit, seed):
    """For new merchants, each unaltered row with one is set against a copy with another such row's."""
    history, rows = (pd.read_parquet(data / f"cards/{name}.parquet") for name in ("history", "planted"))
    model, truth, faults = fit(history), rows.pop("is_anomaly") > 0, rows.pop("fault")
    new = rows[~truth & ~rows["merchant"].isin(history["merchant"])]
    shuffled = new.assign(merchant=np.random.default_rng(seed).permutation(new["merchant"]))
    both, scores = pd.concat([new, shuffled], ignore_index=True), model.decision_function(rows)
    wrong_card = (faults == "wrong_card").fillna(True).to_numpy(bool)
    return {
        "cards": by_row(average_precision_score, truth, model, rows),
        "wrong card": {"all": roc_auc_score(truth[wrong_card], scores[wrong_card])},
        "new merchants": by_row(roc_auc_score, both.index >= len(new), model, both),
    }


def cells(name, data, fit, seed):
    """Each half is judged by a model of the other."""
    rows, wrong = (pd.read_parquet(data / f"cells/{name}{end}.parquet") for end in ("", "_wrong"))
    half = np.random.default_rng(seed).permutation(len(rows)) % 2 == 0
    first, second = (explanations(fit(rows[~side]), rows[side]) for side in (half, ~half))
    found = {}
    for key in first | second:
        scores = (
            pd.concat([part.get(key, part["all"]) for part in (first, second)]).reindex_like(wrong).fillna(0)
        )
        precision, recall, _ = precision_recall_curve(wrong.to_numpy().ravel(), scores.to_numpy().ravel())
        found[key] = np.max(2 * precision * recall / (precision + recall + 1e-12))
    return {name: found}


def odds(name, data, fit, seed, contamination=0):
    rows = LabelledSet(name, data / f"odds/{name}.parquet").read("is_anomaly", None)
    split = Protocol(max_train=10_000, max_test=5000, contamination=contamination).split(
        rows, seed, 0, "normal"
    )
    model, test = fit(rows.features.iloc[split.train]), rows.features.iloc[split.test]
    truth = rows.is_anomaly[split.test]
    found = explanations(model, test)
    # Not by `predict`: a test set that is a third anomalies is one large change, whatever the threshold.
    failed = np.isin(np.arange(len(test)), model.checklist_.failures(Cells(model._typed(test)))["row"])
    flags = (found["all"].sum(axis=1) > model.threshold_) | failed
    findings, expected = model.findings(test[~truth]), model.settings.alert_rate * np.sum(~truth)
    figures = {name: roc_auc_score(truth, cells.sum(axis=1)) for name, cells in found.items()} | {
        "flags": np.sum(flags[~truth]) / expected,
        "findings": len(findings) / expected,
        "caught": np.mean(flags[truth]),
        "rows": len(split.train),
    }
    return {f"{'dirty' if contamination else 'odds'}/{name}": figures}


def report(results):
    table = pd.DataFrame({name: figures for run in results.values() for name, figures in run.items()}).T
    sets = table[table.index.str.startswith("odds/")]
    dirty = table[table.index.str.startswith("dirty/")]
    table = table.drop(columns=["flags", "findings", "caught", "rows"], errors="ignore")
    table = table.apply(
        lambda column: column.fillna(table["all"])
    )  # a signal that a table lacks adds nothing
    if len(sets):
        aside = sets.index.str.removeprefix("odds/").isin(KEPT_ASIDE)
        for name, chosen in {
            "odds": sets.index,
            "odds, tuned": sets.index[~aside],
            "odds, aside": sets.index[aside],
        }.items():
            table.loc[f"{name} ({len(chosen)})"] = table.loc[chosen].mean()
        sizes = pd.cut(sets["rows"], [0, 499, 2000, np.inf])
        print("Normal rows that are flagged, and their findings, over alert_rate, by training rows:")
        print(sets[["flags", "findings"]].groupby(sizes).agg(["size", "median", "min", "max"]).round(1))
        print(sets.nlargest(6, "rows")["flags"].round(1).to_dict())
    if len(dirty):
        clean = sets.reindex(dirty.index.str.replace("dirty/", "odds/"))
        table.loc[f"dirty ({len(dirty)})"] = table.loc[dirty.index].mean()
        print(
            f"With a clean history: AUC {clean['all'].mean():.3f}, anomalies flagged {clean['caught'].mean():.1%}"
        )
        print(
            f"With a dirty one: AUC {dirty['all'].mean():.3f}, anomalies flagged {dirty['caught'].mean():.1%}"
        )
    print(table.drop([*sets.index, *dirty.index]).round(3).T.to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "suites", nargs="*", default=["cards", "sales", "hospital", "flights", "odds", "dirty"]
    )
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("bench-results"))
    given = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    runs = {"cards": cards, "sales": sales} | {name: partial(cells, name) for name in ("hospital", "flights")}
    runs |= {f"odds/{file.stem}": partial(odds, file.stem) for file in sorted(given.data.glob("odds/*"))}
    runs |= {f"dirty/{name}": partial(odds, name, contamination=0.05) for name in DIRTY}
    file = given.out / f"evidence-{given.preset}-{given.seed}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(file.read_text()) if file.exists() else {}
    for name, run in runs.items():
        if name not in results and (name in given.suites or name.split("/")[0] in given.suites):
            results[name] = run(
                given.data, lambda rows: AnoLLM(given.preset, random_state=given.seed).fit(rows), given.seed
            )
            file.write_text(json.dumps(results))
    report(results)


if __name__ == "__main__":
    main()
