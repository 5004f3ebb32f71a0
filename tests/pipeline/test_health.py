import time

from anollm_pipeline.pipeline.report import health, problems
from tests.projects import spending

NEW = spending(20, first=1000)


def test_a_feed_that_has_stopped_is_not_fresh(trained):
    trained.land("incoming/new.csv", NEW)
    trained.run()
    assert health.is_fresh(trained.table).passed
    time.sleep(0.01)
    assert not health.is_fresh(trained.set(fresh_hours=1e-6).table).passed


def test_a_held_batch_says_how_to_give_it_up(trained):
    trained.land("incoming/corrupt.xlsx", b"junk")
    trained.run()
    said = problems.as_checks(trained.table)["no_held_batches"].message
    trained.cli(*said.split("To give it up: anollm ")[1].split())
    assert problems.as_checks(trained.table)["no_held_batches"].passed
