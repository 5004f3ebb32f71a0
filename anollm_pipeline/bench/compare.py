"""Runs every detector on every split of every set, but for the runs that are finished already."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from anollm_pipeline.bench.host import Outcome, host
from anollm_pipeline.bench.measure import Run
from anollm_pipeline.bench.protocol import Protocol
from anollm_pipeline.bench.results import Results, run_key
from anollm_pipeline.bench.sets import LabelledRows, LabelledSet
from anollm_pipeline.bench.specs import Spec
from anollm_pipeline.errors import UserError
from anollm_pipeline.progress import console


@dataclass
class Comparison:
    specs: Sequence[Spec]
    protocol: Protocol
    seeds: int
    folder: Path
    rerun: bool = False
    failures: dict[str, str] = field(default_factory=dict)  # what failed, and why

    def run(self, sets: Sequence[LabelledSet]) -> list[dict[str, Any]]:
        """A row for each finished run, whether it finished now or earlier."""
        rows: list[dict[str, Any]] = []
        results = Results(self.folder)
        finished = results.finished()
        with host() as submit:
            for labelled_set in sets:
                try:
                    rows.extend(self._run_set(labelled_set, submit, results, {} if self.rerun else finished))
                except UserError as error:
                    self._fail(labelled_set.name, str(error))
        return rows

    def _run_set(
        self,
        labelled_set: LabelledSet,
        submit: Callable[[Run], Outcome],
        results: Results,
        finished: dict[str, dict],
    ) -> Iterator[dict[str, Any]]:
        read = cache(partial(labelled_set.read, self.protocol.label, self.protocol.by))
        protocol = self.protocol.model_dump(exclude_defaults=True)
        for seed, fold, spec in product(range(self.seeds), range(self.protocol.folds or 1), self.specs):
            key = run_key(labelled_set.digest, protocol, spec.given, seed, fold)
            names = {"set": labelled_set.name, "detector": spec.label, "seed": seed, "fold": fold}
            what = f"{spec.label} on {labelled_set.name}"
            if key in finished:
                yield finished[key] | names
            elif what not in self.failures:
                run, counts = self._prepare(read(), spec, seed, fold)
                if isinstance(outcome := submit(run), str):
                    self._fail(what, outcome)
                    continue
                row = names | outcome | counts | {"key": key}
                results.add(row | {"protocol": json.dumps(protocol), "settings": json.dumps(spec.given)})
                split = f"seed {seed}" + (f", fold {fold}" if self.protocol.folds else "")
                _say(f"{what}, {split}: AUC {row['auc_roc']:.3f}, trained in {row['train_seconds']:.1f} s")
                yield row

    def _prepare(self, rows: LabelledRows, spec: Spec, seed: int, fold: int) -> tuple[Run, dict[str, int]]:
        split = self.protocol.split(rows, seed, fold, spec.group)
        reuse = {"text_cache": str(self.folder / "embeddings")} if self.protocol.reuse_embeddings else {}
        run = Run(
            settings=spec.settings(seed).model_copy(update=reuse),
            columns=self.protocol.columns,
            train=rows.features.iloc[split.train],
            labelled=split.labelled,
            test=rows.features.iloc[split.test],
            is_anomaly=rows.is_anomaly[split.test],
            kinds=rows.kinds[split.test],
            normal_weight=split.normal_weight,
        )
        return run, {
            "training_rows": len(split.train),
            "labelled_anomalies": int(split.labelled.sum()),
            "hidden_anomalies": int(rows.is_anomaly[split.train].sum() - split.labelled.sum()),
            "test_rows": len(split.test),
            "test_anomalies": int(run.is_anomaly.sum()),
        }

    def _fail(self, what: str, why: str) -> None:
        self.failures[what] = why
        _say(f"{what} failed: {why}")


def _say(text: str) -> None:
    console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)
