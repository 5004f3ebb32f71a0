"""What all of a table's assets have in common."""

from collections.abc import Callable, Iterable, Iterator
from inspect import getdoc
from typing import Any

import dagster as dg

from anollm_pipeline.orchestration.failures import explained
from anollm_pipeline.orchestration.markdown import literal
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.pipeline.report.health import CheckResult
from anollm_pipeline.store.table import Table

Results = Iterator[dg.MaterializeResult | dg.AssetCheckResult]
Body = Callable[[dg.AssetExecutionContext, Table], Results]


def table_asset(
    names: Names, deps: Iterable[str | dg.AssetKey], kinds: set[str], **options: Any
) -> Callable[[Body], dg.AssetsDefinition]:
    """An asset named and described by its function, which gets the table with its lock held.

    The functions import their steps as they run, so that loading the definitions needs no pandas or torch.
    """

    def define(body: Body) -> dg.AssetsDefinition:
        @dg.asset(
            key=names.key(body.__name__),
            description=getdoc(body),
            deps=[names.key(dep) if isinstance(dep, str) else dep for dep in deps],
            group_name=names.table,
            kinds=kinds,
            required_resource_keys={names.resource},
            **options,
        )
        def compute(context: dg.AssetExecutionContext) -> Results:
            with explained():
                yield from body(context, getattr(context.resources, names.resource))

        return compute

    return define


def check_result(name: str, finding: CheckResult, warn: bool = False) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=name,
        passed=finding.passed,
        description="\n\n".join(map(literal, finding.message.splitlines())),
        severity=dg.AssetCheckSeverity.WARN if warn else dg.AssetCheckSeverity.ERROR,
    )
