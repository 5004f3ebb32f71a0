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


def test_a_broken_array_names_its_line(read):
    with pytest.raises(UserError, match="breaks on line 3"):
        read('[\n{"n": 1},\n{"n": two}\n]', "rows.json")
