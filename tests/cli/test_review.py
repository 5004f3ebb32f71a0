import resource
import subprocess
import sys

import pytest

from anollm_pipeline.orchestration.instance import dagster_home
from tests.projects import spending


@pytest.mark.parametrize(("most_bytes", "recorded"), [(100, False), (20_000, True)])
def test_on_a_full_disk_the_exit_code_says_whether_it_was_recorded(trained, most_bytes, recorded):
    """No file may grow past `most_bytes`. The larger leaves room for the log, and none for Dagster's history."""
    trained.land("incoming/new.csv", spending(20, first=1000, wrong=2))
    trained.run()
    dagster_home(trained.table.project)
    arguments = ["--project", trained.root, "review", "spend", "anomaly", trained.row_id("R1019")]
    result = subprocess.run(
        [sys.executable, "-B", "-m", "anollm_pipeline.cli", *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
    )
    assert result.returncode == (not recorded) and len(result.stderr.splitlines()) == 1, result.stderr
    assert trained.one("SELECT count(*) FROM spend.verdicts") == recorded
    if recorded:
        assert "Recorded 1 verdict" in result.stdout and "not brought up to date" in result.stderr
    else:
        assert "Nothing was recorded" in result.stderr and "File too large" in result.stderr
