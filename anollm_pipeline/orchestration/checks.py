"""The checks of a table's health, by the asset that shows them.

Those of `typed` share out the problems that the night's record and the alerts hold, so the three never differ.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import dagster as dg

from anollm_pipeline.orchestration.markdown import literal
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.pipeline.report import health, problems
from anollm_pipeline.pipeline.report.health import CheckResult
from anollm_pipeline.store.table import Table


class _Checks(NamedTuple):
    evaluate: Callable[[Table], Mapping[str, CheckResult]]
    descriptions: dict[str, str]


_CHECKS = {
    "typed": _Checks(
        problems.as_checks,
        {
            "no_held_batches": "Every batch could be read and has the columns that the model needs.",
            "is_fresh": "An incoming batch has come within `fresh_hours`.",
            "no_problems": "The settings, the sources and the model are in order, and the last night did not fail.",
        },
    ),
    "review_queue": _Checks(
        lambda table: {"rows_add_up": health.rows_add_up(table), "no_drift": health.no_drift(table)},
        {
            "rows_add_up": "In every scored batch, rows read = rows scored + rejected + repeated.",
            "no_drift": "Not far more rows are flagged for their cells than `alert_rate` allows. "
            "A drift never starts a retrain.",
        },
    ),
}
_WARNINGS = {"no_drift"}  # which leave no row unchecked


def specs(names: Names, asset: str) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=names.key(asset), description=description)
        for name, description in _CHECKS[asset].descriptions.items()
    ]


def results(table: Table, asset: str) -> Iterator[dg.AssetCheckResult]:
    for name, outcome in _CHECKS[asset].evaluate(table).items():
        yield result(name, outcome)


def result(name: str, outcome: CheckResult) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=name,
        passed=outcome.passed,
        description="\n\n".join(map(literal, outcome.message.splitlines())),
        severity=dg.AssetCheckSeverity.WARN if name in _WARNINGS else dg.AssetCheckSeverity.ERROR,
    )


def sync(instance: dg.DagsterInstance, names: Names, table: Table, only: str | None = None) -> None:
    """Report each result that the UI does not show, of every asset or of one."""
    for asset in _CHECKS:
        if only in (None, asset):
            _show(instance, names.key(asset), list(results(table, asset)))


def show_mistake(instance: dg.DagsterInstance, names: Names, mistake: str) -> None:
    """For a table that cannot be opened."""
    _show(instance, names.key("typed"), [result("no_problems", CheckResult(False, mistake))])


def _show(instance: dg.DagsterInstance, key: dg.AssetKey, found: list[dg.AssetCheckResult]) -> None:
    """The UI counts a check's newest record, if that is of the run of the newest materialization or later.

    A run makes its records as it is launched. So what it finds is hidden by anything reported while it waits.
    """
    newest = instance.get_latest_materialization_event(key)
    for each in found:
        name = str(each.check_name)
        record = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, name))
        if record and record.status.name != "PLANNED" and (shown := record.evaluation):
            counts = (
                not newest or newest.run_id == record.run_id or newest.timestamp < record.create_timestamp
            )
            if counts and (shown.passed, shown.description) == (each.passed, each.description):
                continue
        elif each.passed and not (record or newest):
            continue
        if newest and newest.run_id:  # SQLite dates a record to the second, and it must be the later
            time.sleep(min(max(math.floor(newest.timestamp) + 1.02 - time.time(), 0), 1.02))
        instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(
                key, name, each.passed, severity=each.severity, description=each.description
            )
        )
