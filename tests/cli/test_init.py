import pytest

from tests.findings.purchases import history
from tests.projects import Site, spending


@pytest.fixture
def site(tmp_path):
    spending(100).assign(fraud="no").to_csv(tmp_path / "history.csv", index=False)
    return Site(tmp_path / "new" / "project")


def test_it_drafts_roles_says_why_and_copies_the_files(site, tmp_path):
    (tmp_path / "may").mkdir()
    spending(50, 100).assign(extra=1).to_csv(tmp_path / "may" / "history.csv", index=False)
    files = tmp_path / "history.csv", tmp_path / "may" / "history.csv"
    said = site.cli("init", "spend", *files, "--key", "ID", "--label", "fraud", "--preset", "small")
    assert "it is the table's key" in said and "most of the files lack it" in said
    settings = site.table.settings
    assert {name for name, role in settings.columns.items() if role not in ("id", "ignore")} == {
        "department",
        "expense",
        "amount",
    }
    assert settings.columns["id"] == "id"
    assert settings.model.preset == "small"
    assert len(list(site.table.landing("normal").iterdir())) == 2
    assert site.sql("FROM spend.scores") == []


def test_a_second_table_leaves_the_first_as_written(site, tmp_path):
    site.root.mkdir(parents=True)
    (file := site.root / "dagster_project.toml").write_text("# Ours.\n[tables.first]  # keep\n")
    site.cli("init", "spend", tmp_path / "history.csv")
    assert file.read_text().startswith("# Ours.\n[tables.first]  # keep\n\n[tables.spend]\n")
    assert "already has" in site.cli("init", "spend", tmp_path / "history.csv", code=1)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["spend", "--key", "idd"], 'Did you mean "id"'),
        (["spend", "--key", "department"], "does not identify"),
        (["spend", "--label", "expense"], "neither true nor false"),
        (["spend", "--preset", "tiny"], "'small'"),
        (["spend", "absent.csv"], "absent.csv"),
        (["my table"], "cannot name a table"),
    ],
)
def test_a_mistake_writes_nothing(site, tmp_path, arguments, said):
    assert said in site.cli("init", *arguments, tmp_path / "history.csv", code=1)
    assert not site.root.exists()


def test_init_says_what_findings_go_by(tmp_path):
    history().to_csv(tmp_path / "cards.csv", index=False)
    said = Site(tmp_path).cli("init", "cards", tmp_path / "cards.csv")
    assert 'Findings go by time = "date", amount = "amount", parties = ["card", "merchant"].' in said
