import pandas as pd
import pytest

from tests.projects import spending

NEW = spending(20, first=1000, wrong=3)
QUEUE = "SELECT id FROM spend.review_queue WHERE amount > 1000 ORDER BY id"


@pytest.fixture
def site(trained):
    trained.land("incoming/new.csv", NEW)
    trained.run()
    return trained


def test_a_reviewed_row_leaves_the_queue_until_it_changes(site):
    site.cli("review", "spend", "normal", site.row_id("R1017"), site.row_id("R1018"), "--note", "it's fine")
    assert site.column(QUEUE) == ["R1019"]
    site.land("incoming/again.csv", NEW[17:19].assign(amount=[NEW["amount"][17], 99999]))
    site.run()
    assert site.column(QUEUE) == ["R1018", "R1019"]
    assert site.sql("SELECT count(*), max(amount) FILTER (id = 'R1018') FROM spend.scores") == [(20, 99999)]
    assert site.sql("SELECT DISTINCT verdict, note FROM spend.verdicts") == [("normal", "it's fine")]


def test_the_log_keeps_every_verdict_and_precision_goes_by_the_newest(site):
    site.cli("review", "spend", "anomaly", "--where", "amount > 1000")
    site.cli("review", "spend", "normal", site.row_id("R1017"), site.row_id("R0"))
    assert site.one("SELECT count(*) FROM spend.verdicts") == 5
    assert site.sql("SELECT reviewed_flags, precision FROM spend.models") == [(3, pytest.approx(2 / 3))]
    assert "0.67" in site.cli("models", "spend")


def test_a_condition_reaches_only_the_queue_unless_told(site):
    assert "--all" in site.cli("review", "spend", "anomaly", "--where", "id = 'R5'", code=1)
    assert "Recorded 1 verdict" in site.cli("review", "spend", "anomaly", "--where", "id = 'R5'", "--all")


def test_verdicts_come_from_an_export_of_the_queue(site, tmp_path):
    file = tmp_path / "queue.csv"
    site.cli("sql", "FROM spend.review_queue WHERE amount > 1000 ORDER BY id", "--out", file)
    filled = pd.read_csv(file, dtype=str).assign(Verdict=["Normal ", "", "anomaly"], note=["=1+1", "", ""])
    filled.to_csv(file, index=False, sep=";")
    site.cli("review", "spend", "--from", file, "--reviewer", "kim")
    assert site.column(QUEUE) == ["R1018"]
    logged = site.sql("SELECT verdict, note, reviewer FROM spend.verdicts ORDER BY verdict")
    assert logged == [("anomaly", None, "kim"), ("normal", "=1+1", "kim")]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("_row_id,verdict\n{0},normal\nnowhere,normal\n", 'with the _row_id "nowhere"'),
        ("_row_id,verdict\n{0},normal\n{0},anomaly\n", "both normal and anomaly"),
        ("_row_id,verdict\n{0},normal\n{0},fine\n", "line 3"),
        ("id,verdict\n{0},normal\n", "needs the columns"),
    ],
)
def test_a_faulty_file_records_nothing(site, tmp_path, text, said):
    (tmp_path / "verdicts.csv").write_text(text.format(site.row_id("R1019")))
    assert said in site.cli("review", "spend", "--from", tmp_path / "verdicts.csv", code=1)
    assert site.one("SELECT count(*) FROM spend.verdicts") == 0


@pytest.mark.parametrize("arguments", [["normal"], ["fine", "x"], ["normal", "--where", "nope ="], []])
def test_a_faulty_command_is_a_mistake(site, arguments):
    assert "Error" in site.cli("review", "spend", *arguments, code=1)
