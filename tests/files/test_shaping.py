import pytest

from anollm_pipeline.errors import UserError


def test_aliases_and_repeated_columns(read):
    assert list(read("Directorates ,n\nA,1\n", aliases={"directorates": "Directorate"})[0]) == [
        "Directorate",
        "n",
    ]
    with pytest.raises(UserError, match=r'named "cur".*line 3'):
        read("cur,n,CUR \nGBP,1,GBP\nGBP,2,EUR\n")
