"""A table's jobs. Training is apart from scoring, so that a failed retrain stops no scores."""

from typing import Any

import dagster as dg

from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.steps import INTAKE, SCORING, TRAINING

_JOBS = {
    "intake": (INTAKE, "Take in new files, so that each incoming batch becomes a partition."),
    "train": (
        INTAKE | TRAINING,
        "Take in new files, train if anything is new, and go live unless that is worse.",
    ),
    "score": (INTAKE | SCORING, "Take in new files, and score every batch that is waiting."),
    "review": ({"verdicts"}, "Record a verdict. In the launchpad, give `verdict` with `row_ids` or `where`."),
}
_PUBLISHING_JOBS = {
    "score": (
        INTAKE | SCORING | {"published"},
        "Take in new files, score every batch that is waiting, and publish the results.",
    ),
    "publish": ({"published"}, "Bring the tables in your database up to date."),
}


def jobs(names: Names, publishes: bool) -> dict[str, Any]:
    blank_review = {"verdict": "", "row_ids": [], "where": "", "all_rows": False, "note": ""}
    return {
        name: dg.define_asset_job(
            names.of(name),
            [names.key(asset) for asset in sorted(assets)],
            config={"ops": {names.step("verdicts"): {"config": blank_review}}} if name == "review" else None,
            description=description,
            executor_def=dg.in_process_executor,
        )
        for name, (assets, description) in (_JOBS | _PUBLISHING_JOBS if publishes else _JOBS).items()
    }
