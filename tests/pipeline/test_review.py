import pandas as pd
import pytest

from tests.projects import KNN, set_clock, spending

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


def exported(site, folder, columns="*"):
    file = folder / "queue.csv"
    site.cli(
        "sql",
        f"SELECT 'normal' AS verdict, {columns} FROM spend.review_queue WHERE id = 'R1019'",
        "--out",
        file,
    )
    return file


@pytest.mark.parametrize("columns", ["*", "_row_id, _batch"])
def test_an_export_of_a_row_that_was_corrected_since_is_refused(site, tmp_path, columns):
    file = exported(site, tmp_path, columns)
    site.land("incoming/corrected.csv", NEW[19:].assign(amount=950_000))
    site.run()
    assert "Refused line 2 of queue.csv" in site.cli("review", "spend", "--from", file)
    assert "R1019" in site.column(QUEUE) and site.sql("FROM spend.verdicts") == []


def test_a_file_that_does_not_say_which_version_it_means_is_refused(site, tmp_path):
    file = exported(site, tmp_path, "_row_id")
    site.land("incoming/corrected.csv", NEW[19:].assign(amount=950_000))
    site.run()
    assert "_batch" in site.cli("review", "spend", "--from", file, code=1)
    assert site.sql("FROM spend.verdicts") == []


def test_what_the_reviewer_saw_outlasts_a_rescore(explained, tmp_path):
    explained.land("incoming/new.csv", NEW)
    explained.run()
    seen = explained.sql(
        "SELECT _model, anomaly_score, anomaly_reason FROM spend.scores WHERE id > 'R1017' ORDER BY id"
    )
    file = exported(explained, tmp_path)
    explained.cli("review", "spend", "anomaly", explained.row_id("R1018"))
    explained.set(model=KNN).run()
    explained.cli("rescore", "spend", "new.csv")
    explained.cli("review", "spend", "--from", file)
    assert (
        explained.sql("SELECT seen_model, seen_score, seen_reason FROM spend.verdicts ORDER BY sequence")
        == seen
    )
    explained.cli("drop", "spend", "new.csv")
    assert explained.column("SELECT seen_reason FROM spend.verdicts") == [None, None]


def test_a_reviewer_column_is_kept(site, tmp_path):
    first, second = site.row_id("R1018"), site.row_id("R1019")
    (tmp_path / "v.csv").write_text(f"_row_id,verdict,Reviewer\n{first},normal,Ana\n{second},normal,\n")
    site.cli("review", "spend", "--from", tmp_path / "v.csv", "--reviewer", "kim")
    assert dict(site.sql("SELECT _row_id, reviewer FROM spend.verdicts")) == {first: "Ana", second: "kim"}


def test_the_later_verdict_wins_though_the_clock_was_set_back(site, monkeypatch):
    site.cli("review", "spend", "normal", site.row_id("R1019"))
    set_clock(monkeypatch, hours=-1)
    site.cli("review", "spend", "anomaly", site.row_id("R1019"))
    assert site.one("SELECT precision FROM spend.models") == 1


def test_the_queue_opens_one_file_of_verdicts_however_many_reviews_there_were(site):
    for key in NEW["id"][:12]:
        site.cli("review", "spend", "normal", site.row_id(key))
    assert site.column("SELECT sequence FROM spend.verdicts") == list(range(1, 13))
    assert len(list(site.table.layout.verdicts.parent.iterdir())) == 1
