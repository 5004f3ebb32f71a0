"""Whether pretrained weights help the network on short histories and on spelling.

python -m benchmarks.pretrained DATA_FOLDER [--seeds 3] [--sizes 100 500]

Only the network is trained, and a row is judged by its plain loss, so that no other signal hides a difference.
"""

import argparse
import logging
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.detectors.split import hold_out, row_hashes
from anollm_pipeline.model.network.predictor import Predictor
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.settings import ModelSettings

NETWORKS = {"fast": {}, "fast, random weights": {"pretrained": False}, "small": {"preset": "small"}}
NORMAL_ROWS = 600


def cards(data, rng):
    """The faults are planted: amounts times 100, wrong expenses and wrong cards."""
    history, rows = (pd.read_parquet(data / f"cards/{name}.parquet") for name in ("history", "planted"))
    is_wrong = rows["is_anomaly"] > 0
    return history, rows.loc[~is_wrong, history.columns], rows.loc[is_wrong, history.columns], "expense"


def hospital(data, rng):
    """The faults are mistyped letters. The rows that have none are split between the history and the test."""
    rows, wrong = (pd.read_parquet(data / f"cells/hospital{end}.parquet") for end in ("", "_wrong"))
    clean = rows[~wrong.any(axis=1)].sample(frac=1, random_state=rng)
    return clean[:500], clean[500:], rows[wrong.any(axis=1)], "city"


def misspelt(cells, rng):
    """With one character dropped from each."""
    places = (rng.random(len(cells)) * cells.str.len()).astype(int)
    return [text[:place] + text[place + 1 :] for text, place in zip(cells, places, strict=True)]


def trained(schema, history, settings):
    """A function from rows to their losses [rows, fields], by name."""
    typed = schema.apply(history)
    held_out = hold_out(row_hashes(typed.values), np.ones(len(typed), bool))
    binner = Binner.fit(typed, schema.features, settings)
    cells = binner.transform(typed)
    network = Predictor.build(binner, settings, cells[~held_out])
    table = network.encode(cells)
    network.train(table.take(~held_out), table.take(held_out), None)

    def losses(rows):
        found = network.read(network.encode(binner.transform(schema.apply(rows)))).losses
        return pd.DataFrame(found.mean(0), columns=binner.names)

    return losses


def auc(right, wrong):
    scores = pd.concat([right, wrong]).sum(axis=1)
    return roc_auc_score(np.arange(len(scores)) >= len(right), scores)


def trials(table, data, size, seed):
    rng = np.random.default_rng(seed)
    history, normal, faults, column = table(data, rng)
    # The roles are those of the whole history, with texts as categories, which no sentence model reads.
    texts = [name for name, role in Schema.draft(history, {}).features.items() if role == "text"]
    schema = Schema.draft(history, dict.fromkeys(texts, "category"))
    history = history.sample(min(size, len(history)), random_state=rng)
    normal = normal.dropna(subset=column).sample(frac=1, random_state=rng)[:NORMAL_ROWS]
    slips = normal.assign(**{column: misspelt(normal[column], rng)})
    for name, settings in NETWORKS.items():
        losses = trained(schema, history, ModelSettings(random_state=seed, **settings))
        right, slipped = losses(normal), losses(slips)
        yield {
            "table": table.__name__,
            "rows": len(history),
            "network": name,
            "loss": right.sum(axis=1).mean(),
            "faults, AUC": auc(right, losses(faults)),
            "slips, AUC": auc(right, slipped),
            "loss beside a slip": (slipped - right).drop(columns=column).sum(axis=1).mean(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 500])
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    results = []
    for seed, table, size in product(range(given.seeds), (cards, hospital), given.sizes):
        for result in trials(table, given.data, size, seed):
            print(seed, result, flush=True)
            results.append(result)
    means = pd.DataFrame(results).groupby(["table", "rows", "network"]).mean()
    print(means.round(3).to_string())


if __name__ == "__main__":
    main()
