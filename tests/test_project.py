import re
from pathlib import Path

import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.project import Project


def parse(text):
    return Project.parse(Path("dagster_project.toml"), text)


def test_a_table_needs_no_setting():
    settings = parse("[tables.a]").settings("a")
    assert (settings.schedule, settings.model.preset, settings.retrain.min_new_rows) == (
        "0 2 * * *",
        "fast",
        500,
    )


def test_the_tables_alert_rate_reaches_its_model():
    settings = parse('[tables.a]\nalert_rate = 0.02\nkey = "id"\nmodel.preset = "small"').settings("a")
    assert (settings.model.alert_rate, settings.model.pretrained, settings.key) == (0.02, False, ("id",))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[table.a]", 'Did you mean "tables"'),
        (
            "[tables.a.retrain]\ncooldown = 1",
            'tables.a.retrain: unknown setting "cooldown". Did you mean "cooldown_hours"',
        ),
        ("[tables.a.model]\nstep = 1", 'Did you mean "steps"'),
        ("[tables.a.model]\nalert_rate = 0.1", "belongs to the table"),
        ("[tables.a]\nalert_rate = 5", "tables.a.alert_rate"),
        ('[tables.a]\nalert_rate = "0.1"', "tables.a.alert_rate"),
        ('[tables.a.columns]\nx = "numeric"', "tables.a.columns.x"),
        ('[tables.a]\ntimezone = "Mars"', "no time zone"),
        ('[tables.a.source]\ndatabase = "x"\nnormal_query = "y"', "needs a key"),
        ('[tables.a.source]\nnormal_query = "y"', "set database"),
        ('[tables."../a"]', "cannot name a table"),
        ("[tables.main]", "is taken"),
        ("[tables.a]\n[tables.A]", "is taken"),
        ("[tables.a\n", "line 1"),
    ],
)
def test_a_mistake_is_named(text, said):
    with pytest.raises(UserError, match=re.escape(said)):
        parse(text)


def test_a_folder_with_no_project_says_how_to_start_one(tmp_path):
    with pytest.raises(UserError, match="anollm init"):
        Project.load(tmp_path)


@pytest.mark.parametrize(
    "section", ["[tables.card.model]", '[ tables."crads".columns ]', "[tables.expenses.model]"]
)
def test_a_section_for_no_table_stops_the_table_that_was_meant(tmp_path, section):
    file, text = tmp_path / "dagster_project.toml", f"[tables.cards]\nkey = 'id'\n{section}\n"
    file.write_text(text)
    with pytest.raises(UserError, match='Did you mean "cards"'):
        Project.load(file)


def test_such_a_section_stops_no_other_table_and_a_header_makes_it_one(tmp_path):
    file, text = tmp_path / "dagster_project.toml", "[tables.cards]\n[tables.sales]\n[tables.card.model]\n"
    file.write_text(text)
    project = Project.load(file)
    assert list(project.tables) == ["cards", "sales"] and list(project.mistakes) == ["cards"]
    file.write_text(f"{text}[tables.card]\n")
    assert list(Project.load(file).tables) == ["cards", "sales", "card"]
    assert list(parse("[tables.alone.model]").tables) == ["alone"]
