"""How a step's error reaches the UI, the terminal and the alert."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import dagster as dg
import duckdb

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.steps import STEPS


class StepFailure(NamedTuple):
    cause: str  # the same when the same failure comes again
    brief: str  # fit for an alert: an unforeseen error's own text might quote a cell
    full: str
    step: str = ""

    @property
    def stops_scoring(self) -> bool:
        """Publishing comes after the scores, and catches up by itself."""
        return not self.step.endswith(".published")


@contextmanager
def explained() -> Iterator[None]:
    """Show a user's mistake, or a full disk, as its message alone."""
    try:
        yield
    except UserError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    except (OSError, duckdb.IOException) as error:
        if isinstance(error, OSError) and error.errno is None:
            raise
        raise dg.Failure(f"{error}. Nothing is lost, and the next run finishes the work.") from None
    except RuntimeError as error:
        if str(error) != "Query interrupted":  # what DuckDB makes of a Ctrl+C that comes during a query
            raise
        raise dg.DagsterExecutionInterruptedError from None


def step_failures(instance: dg.DagsterInstance, names: Names, run_id: str) -> list[StepFailure]:
    """Of this table's own steps. A blocking check that fails is left out, since a refused model is no fault."""
    found, own = [], set(map(names.step, STEPS))
    for entry in instance.all_logs(run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
        if entry.step_key not in own:
            continue
        failure = entry.get_dagster_event().step_failure_data
        step = (entry.step_key or "").replace("__", ".")
        error = failure.error and (failure.error.cause or failure.error)
        if failure.user_failure_data:
            message = f"{step} failed. {failure.user_failure_data.description}"
            found.append(StepFailure(message, message, message, step))
        elif error and error.cls_name != "DagsterAssetCheckFailedError":
            brief = f"{step} failed with {error.cls_name} in the run {run_id[:8]}. See it in Dagster."
            found.append(
                StepFailure(f"{step} {error.cls_name}", brief, f"{error.to_string()}\n{brief}", step)
            )
    return found
