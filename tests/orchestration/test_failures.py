import signal
import threading

import dagster as dg
import duckdb
import pytest

from anollm_pipeline.orchestration.failures import explained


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
