"""A mistake in one table's settings stops that table alone."""

import pytest

from anollm_pipeline import build_definitions
from anollm_pipeline.store import nights
from tests.orchestration.driving import Sensor
from tests.projects import spending

OTHER = '[tables.before]\nkey = "id"\n\n'


def add_other(site):
    """It comes first in the file."""
    file = site.root / "dagster_project.toml"
    file.write_text(OTHER + file.read_text())
    site.cli("sql", "SELECT 1")


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ({"rules": {"typo": "amount >"}}, "typo"),
        ({"rules": {"typo": "amont > 1"}}, "typo"),
        ({"alert_rat": 1}, "alert_rate"),
    ],
)
def test_the_other_tables_go_on(trained, webhook, mistake, said):
    add_other(trained.set(**mistake))
    assert "Nothing has been scored" in trained.cli("queue", "before")
    assert trained.one("SELECT count(*) FROM spend.raw") == 300
    assert said in trained.cli("queue", "spend", code=1)
    assert said in trained.cli("run", "spend", code=1) and said in webhook.messages[0]
    trained.set(**dict.fromkeys(mistake))
    assert said in nights.last(trained.table.layout).failures[0]


def test_a_night_scores_the_tables_after_a_broken_one(trained):
    add_other(trained)
    file = trained.root / "dagster_project.toml"
    file.write_text(file.read_text().replace(OTHER, OTHER + 'rules = { typo = "amount >" }\n'))
    trained.land("incoming/new.csv", spending(5, first=1000))
    assert "tables.before.rules" in trained.cli("run", code=1)
    assert trained.states()["new.csv"] == "scored" and nights.last(trained.table.layout).clean


def test_a_broken_table_keeps_its_schedule_and_its_sensors_see_the_fix(trained):
    add_other(trained.set(rules={"typo": "amount >"}, schedule="0 5 * * *"))
    sensor = Sensor(trained, "intake_on_arrival")
    assert sensor.definitions.resolve_schedule_def("anollm_spend_nightly").cron_schedule == "0 5 * * *"
    assert "typo" in sensor.tick()
    trained.set(rules=None)
    assert "No new" in sensor.tick()
    assert [each.name for each in build_definitions(trained.set(schedule="never").root).schedules] == [
        "anollm_before_nightly"
    ]
