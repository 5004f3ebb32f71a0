import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anollm_pipeline.columns.names import fold_name, letters, match_names, renamed, words

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@quick
@given(st.text("abcXYZ éÉñÖßж数_.\"'1"), st.sampled_from(["", " ", "\xa0", "\t", "\ufeff"]))
def test_a_name_is_found_in_any_case_spacing_and_encoding_of_accents(name, margin):
    for respelled in (
        name.upper(),
        name.lower(),
        unicodedata.normalize("NFD", name),
        name.replace(" ", "  "),
    ):
        header = margin + respelled + margin
        assert match_names([name], ["other", header]) == {name: header}


@quick
@given(st.text())
def test_folding_twice_changes_nothing(name):
    assert fold_name(fold_name(name)) == fold_name(name)


def test_names_that_differ_only_in_case_keep_their_own_columns():
    assert match_names(["x", "X"], ["X", "x"]) == {"x": "x", "X": "X"}
    assert match_names(["x", "X"], ["X"]) == {"X": "X"}


def test_unnamed_columns_are_lettered():
    assert [letters(i) for i in (0, 25, 26, 27, 701, 702)] == ["A", "Z", "AA", "AB", "ZZ", "AAA"]


@pytest.mark.parametrize("name", ["PULocationID", "pu_location_id", "PU Location ID 2"])
def test_words(name):
    assert words(name) == ["pu", "location", "id"]


def test_an_alias_renames_a_header_unless_its_name_is_taken():
    aliases = {"directorates": "Directorate", "Dept": "Directorate", "N": "n"}
    assert renamed(["Directorates ", "Dept", "N"], aliases) == ["Directorate", "Dept", "n"]
    assert renamed(["Dept", "DIRECTORATE"], aliases) == ["Dept", "DIRECTORATE"]
