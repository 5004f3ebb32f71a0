"""How a step's error reaches the UI, the terminal and the alert."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import format_exception
from typing import NamedTuple

import dagster as dg
import duckdb

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.steps import STEPS
from anollm_pipeline.redaction import raise_unchained

_LEFT_OUT = "Its message is left out, since it might quote a cell. `anollm run` prints it."
_MOST_CAUSES = 5
_IN_FULL: ContextVar[list[str]] = ContextVar("in_full")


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
def withheld_errors() -> Iterator[list[str]]:
    """Collects, for a terminal, the whole text of the errors that `without_messages` meets in the block."""
    token = _IN_FULL.set([])
    try:
        yield _IN_FULL.get()
    finally:
        _IN_FULL.reset(token)


@contextmanager
def without_messages() -> Iterator[None]:
    """Dagster keeps an error for ever, so of an unforeseen one it gets only the classes and the frames."""
    try:
        yield
    except UserError, dg.Failure:
        raise
    except Exception as error:
        _IN_FULL.get([]).append("".join(format_exception(error)))
        blank = _blank_copy(error, _MOST_CAUSES)
        raise_unchained(blank, blank.__cause__)


def _blank_copy(error: BaseException, causes: int) -> Exception:
    """Of a new class with the same name, since an error's own class may word its message from any attribute."""
    kind = type(type(error).__name__, (Exception,), {"__module__": type(error).__module__})
    blank = kind(_LEFT_OUT).with_traceback(error.__traceback__)
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    blank.__cause__ = _blank_copy(cause, causes - 1) if cause and causes else None
    return blank


@contextmanager
def explained() -> Iterator[None]:
    """Show a user's mistake, or a full disk, as its message alone, and any other error without its message."""
    with without_messages():
        try:
            yield
        except UserError as error:
            raise_unchained(dg.Failure(str(error), allow_retries=False))
        except (OSError, duckdb.IOException) as error:
            if isinstance(error, OSError) and error.errno is None:
                raise
            raise_unchained(dg.Failure(f"{error}. Nothing is lost, and the next run finishes the work."))
        except RuntimeError as error:
            if str(error) != "Query interrupted":  # what DuckDB makes of a Ctrl+C that comes during a query
                raise
            raise dg.DagsterExecutionInterruptedError from None


def step_failures(
    instance: dg.DagsterInstance, names: Names, run_id: str, withheld: Sequence[str] = ()
) -> list[StepFailure]:
    """Of this table's own steps. A blocking check that fails is left out, since a refused model is no fault.

    `withheld` is from `withheld_errors`.
    """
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
            full = "\n".join([*(withheld or [error.to_string()]), brief])
            found.append(StepFailure(f"{step} {error.cls_name}", brief, full, step))
    return found
