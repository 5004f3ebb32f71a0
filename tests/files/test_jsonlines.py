import json

import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.files import read_file


def test_json_lines_with_late_keys_and_broken_lines(tmp_path):
    lines = [
        '{"id": 1234567890123456789}',
        "",
        '{"id": 2',
        "[1]",
        '{"id": 1, "id": 2}',
        '{"ID": 3, "to": {"a": 1}}',
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    rows, numbers, rejects = read_file(tmp_path / "a.jsonl").collect()
    assert rows.fillna("-").to_dict("list") == {
        "id": ["1234567890123456789", "3"],
        "to": ["-", json.dumps({"a": 1})],
    }
    assert numbers.tolist() == [1, 6] and [reject.line for reject in rejects] == [3, 4, 5]


@pytest.mark.parametrize("text", ['{"data": [{"n": 1}, {"n": 2}]}', '{"n": {"0": 1, "1": 2}}'])
def test_a_table_inside_one_object_is_not_taken_for_one_row(read, text):
    with pytest.raises(UserError, match="whole table inside"):
        read(text, "rows.json")


@pytest.mark.parametrize("frame", ['{"n": 1}\n{"n": %s}\n', '[{"n": 1}, {"n": %s}]'])
def test_the_limit_on_nesting_is_the_same_whatever_the_stack(read, frame):
    deepest, text = "[" * 999 + "]" * 999, '\\"[' * 5000
    for cell, expected in (deepest, deepest), (f'"{text}"', '"[' * 5000):
        assert read(frame % cell, "a.json")[0]["n"].tolist() == ["1", expected]
    for depth in 1000, 200_000:
        with pytest.raises(UserError, match="nested over 1,000 levels"):
            read(frame % ("[" * depth + "]" * depth), "a.json")


def test_a_broken_array_names_its_line(read):
    with pytest.raises(UserError, match="breaks on line 3"):
        read('[\n{"n": 1},\n{"n": two}\n]', "rows.json")


def test_half_a_character_harms_its_own_cell_alone(read):
    rows, _, rejects = read(
        '{"a": "hi \\ud83d", "b": ["\\ud83d"]}\n{"a": "\\ud83d\\ude00", "b": 2}\n', "a.jsonl"
    )
    assert (rows.to_numpy().tolist(), rejects) == ([["hi \ufffd", '["\ufffd"]'], ["😀", "2"]], [])


def test_an_array_on_one_line_may_be_longer_than_a_line(read):
    rows = [{"n": n, "memo": "x" * 9000} for n in range(2000)]
    found, places, _ = read(json.dumps(rows), "a.json")
    assert found["n"].tolist() == [str(n) for n in range(2000)] and places == list(range(1, 2001))


def test_two_spellings_of_a_key_must_agree(read):
    with pytest.raises(UserError, match="differ on line 2"):
        read('{"id": 1}\n{"id": 2, "ID": 3}\n', "a.jsonl")
