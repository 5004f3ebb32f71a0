import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.limits import MAX_CELL_BYTES, MAX_COLUMNS


def test_limits(read):
    assert len(read(f"n,memo\n1,{'x' * 200_000}\n")[0]["memo"][0]) == 200_000
    for rows_before in (1, 300):
        with pytest.raises(UserError, match=f"line {rows_before + 2} has a cell of over 1,000,000"):
            read("n,memo\n" + "1,a\n" * rows_before + f"2,{'x' * (MAX_CELL_BYTES + 1)}\n")
    with pytest.raises(UserError, match="2,001 columns"):
        read(",".join(f"c{i}" for i in range(MAX_COLUMNS + 1)) + "\n" + "1," * MAX_COLUMNS + "1\n")
