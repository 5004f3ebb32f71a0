from collections import Counter

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from anollm_pipeline.pipeline.intake.row_ids import RowNamer
from anollm_pipeline.store import sql

DB = sql.connect()
CELLS = st.sampled_from(["a", "b", "ab", "'", "é", None])
ROWS = st.lists(st.tuples(CELLS, CELLS), max_size=25)


def name(rows, key=(), cut=0, order=("x", 'y "2"')):
    namer, named = RowNamer(DB, "it's.csv", list(key)), []
    for piece in rows[:cut], rows[cut:]:
        columns = {"x": [row[0] for row in piece], 'y "2"': [row[1] for row in piece]}
        ids, cells, reasons = namer.name(
            pa.table({c: pa.array(columns[c], pa.large_string()) for c in order})
        )
        named += zip(ids.to_pylist(), cells.to_pylist(), reasons.tolist(), strict=True)
    return named


@settings(max_examples=40, deadline=None, derandomize=True)
@given(ROWS, st.integers(0, 25))
def test_ids_are_distinct_however_the_rows_are_cut_or_ordered(rows, cut):
    named = name(rows)
    assert len({row_id for row_id, _, _ in named}) == len(rows)
    assert sorted(Counter(cells for _, cells, _ in named).values()) == sorted(Counter(rows).values())
    assert sorted(name(rows[::-1], cut=cut, order=('y "2"', "x"))) == sorted(named)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(ROWS, st.integers(0, 25))
def test_the_first_row_of_each_key_is_kept(rows, cut):
    keys = [row[0] for row in rows]
    kept = [not reason for _, _, reason in name(rows, ["x"], cut)]
    assert kept == [key is not None and key not in keys[:place] for place, key in enumerate(keys)]


def test_ids_never_change_since_verdicts_bind_to_them():
    assert name([("a", "b")], ["x"])[0][0] == "r0cc175b9c0f1b6a8"  # the start of the MD5 of "a"
