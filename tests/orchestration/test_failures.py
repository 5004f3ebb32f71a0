import signal
import threading

import dagster as dg
import duckdb
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.failures import explained
from anollm_pipeline.pipeline.intake import ingest
from tests.sources.taking import stored_anywhere


def test_ctrl_c_during_a_query_is_an_interruption_and_no_fault():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    ctrl_c = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(dg.DagsterExecutionInterruptedError), duckdb.connect() as db, explained():
            ctrl_c.start()
            db.execute("SELECT max(hash(range)) FROM range(3_000_000_000)")
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("foreseen", [False, True])
def test_dagster_stores_where_an_error_arose_and_no_cell_that_it_quotes(new, monkeypatch, foreseen):
    cell = "Kim's clinic"

    def misread(_):
        try:
            float(cell)
        except ValueError as error:
            raise (UserError("Export it again.") if foreseen else KeyError(cell)) from error

    monkeypatch.setattr(ingest._Intake, "take_new", misread)
    new.land("normal/more.csv", "id\n1\n")
    said = new.cli("run", code=1)
    assert not stored_anywhere(new, "clinic")
    if not foreseen:
        assert f'KeyError: "{cell}"' in said and "spend.raw failed with KeyError" in said
        assert all(stored_anywhere(new, kept) for kept in ("KeyError", "ValueError", "float(cell)"))
