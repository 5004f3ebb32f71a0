import re

from anollm_pipeline.pipeline.review.queue import read_queue
from tests.projects import spending


def test_a_renamed_department_is_one_line_and_one_review(explained):
    def renamed(first):
        return spending(150, first).replace("Fleet", "Kim's $(fleet)")

    explained.land("incoming/may.csv", renamed(1000))
    [scoring] = explained.run()
    assert '"department"' in scoring.drift
    shown = explained.cli("queue", "spend")
    assert shown.count('is "Kim') == 1

    [clear] = re.findall(r"(F-\w+) +change .*Kim's", shown)
    explained.cli("review", "spend", "normal", clear)
    assert "Kim's" not in explained.cli("queue", "spend")
    explained.land("incoming/june.csv", renamed(2000))
    [scoring] = explained.run()
    assert scoring.model == "v2"
    assert "department" not in scoring.causes


def test_a_row_with_no_key_is_shown_by_its_file_and_line(new):
    new.set(key=None, columns={"id": "ignore"}).land("normal/history.csv", spending(100))
    new.land("incoming/june.csv", spending(10, first=1000, wrong=1))
    new.run()
    assert "june.csv:11" in new.cli("queue", "spend").splitlines()[1]


def test_many_rows_with_one_cause_crowd_out_no_other_finding(explained):
    explained.land("incoming/renamed.csv", spending(90, first=1000).replace("Fleet", "Vehicles"))
    explained.land("incoming/wrong.csv", spending(20, first=2000).assign(amount=range(10**9, 10**9 + 20)))
    explained.run()
    top = read_queue(explained.table, 5).top
    assert top[0].rows == 20 and top[0].amount == sum(range(10**9, 10**9 + 20))
    assert any("Vehicles" in line.reason for line in top)
