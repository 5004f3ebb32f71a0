"""What all of a table's assets have in common."""

from collections.abc import Callable, Iterable, Iterator
from inspect import getdoc
from typing import Any

import dagster as dg

from anollm_pipeline.orchestration.failures import explained
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.steps import STEPS
from anollm_pipeline.store.table import Table

Results = Iterator[dg.MaterializeResult | dg.AssetCheckResult]
Body = Callable[[dg.AssetExecutionContext, Table], Results]


def table_asset(
    names: Names, kinds: set[str], after: Iterable[dg.AssetKey] = (), **options: Any
) -> Callable[[Body], dg.AssetsDefinition]:
    """An asset named and described by its function, which gets the table with its lock.

    It follows the assets that `STEPS` names, and the team's own in `after`. The functions import
    their steps as they run, so that loading the definitions needs no pandas or torch.
    """

    def define(body: Body) -> dg.AssetsDefinition:
        @dg.asset(
            key=names.key(body.__name__),
            description=getdoc(body),
            deps=[*map(names.key, STEPS[body.__name__]), *after],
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
