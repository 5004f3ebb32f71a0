"""A table's jobs. Training is apart from scoring, so that a failed retrain stops no scores."""

from typing import Any

import dagster as dg

from anollm_pipeline.orchestration.names import Names

_JOBS = {
    "intake": (["raw", "typed"], "Take in new files, so that each incoming batch becomes a partition."),
    "train": (
        ["raw", "typed", "binned", "shards", "model", "live_model"],
        "Take in new files, train a model, and make it live unless it is worse.",
    ),
    "score": (["raw", "typed", "review_queue"], "Take in new files, and score every batch that is waiting."),
    "review": (["verdicts"], "Record a verdict. In the launchpad, give `verdict` with `row_ids` or `where`."),
}


def jobs(names: Names) -> dict[str, Any]:
    blank_review = {"verdict": "", "row_ids": [], "where": "", "note": ""}
    return {
        name: dg.define_asset_job(
            names.of(name),
            [names.key(asset) for asset in assets],
            config=step_config(names, "verdicts", blank_review) if name == "review" else None,
            description=description,
            executor_def=dg.in_process_executor,
        )
        for name, (assets, description) in _JOBS.items()
    }


def step_config(names: Names, asset: str, config: dict) -> dict:
    return {"ops": {names.key(asset).to_python_identifier(): {"config": config}}}
