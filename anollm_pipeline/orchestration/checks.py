"""The checks of a table's health, by the asset that shows them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)

from anollm_pipeline.orchestration.markdown import literal
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.pipeline.report import health
from anollm_pipeline.store.table import Table


class _Check(NamedTuple):
    evaluate: Callable[[Table], health.CheckResult]  # whose name is the check's
    description: str
    warns: bool = False


_CHECKS = {
    "typed": [
        _Check(health.no_held_batches, "Every batch could be read and has the columns that the model needs."),
        _Check(health.is_fresh, "An incoming batch has come within `fresh_hours`.", warns=True),
    ],
    "review_queue": [
        _Check(health.rows_add_up, "In every scored batch, rows read = rows scored + rejected + repeated."),
        _Check(
            health.no_drift,
            "Not far more rows are flagged than `alert_rate` allows. A drift never starts a retrain.",
            warns=True,
        ),
    ],
}


def specs(names: Names, asset: str) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(check.evaluate.__name__, asset=names.key(asset), description=check.description)
        for check in _CHECKS[asset]
    ]


def results(table: Table, asset: str) -> Iterator[dg.AssetCheckResult]:
    for check in _CHECKS.get(asset, []):
        yield result(check.evaluate.__name__, check.evaluate(table), check.warns)


def result(name: str, outcome: health.CheckResult, warns: bool = False) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=name,
        passed=outcome.passed,
        description="\n\n".join(map(literal, outcome.message.splitlines())),
        severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
    )


def report(instance: dg.DagsterInstance, names: Names, table: Table, asset: str) -> None:
    """After a materialization with no run. The UI counts only the results that name an asset's newest one."""
    key = names.key(asset)
    for found in results(table, asset):
        [newest] = instance.fetch_materializations(key, limit=1).records
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=newest.storage_id, run_id=newest.run_id, timestamp=newest.timestamp
        )
        evaluation = dg.AssetCheckEvaluation(
            asset_key=key,
            check_name=str(found.check_name),
            passed=found.passed,
            target_materialization_data=target,
            severity=found.severity,
            description=found.description,
        )
        instance.report_runless_asset_event(evaluation)
