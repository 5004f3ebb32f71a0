"""The commands, queries and settings in the README and the manual."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import dagster as dg
import pytest

from anollm_pipeline.project import Project, RetrainSettings, SourceSettings, TableSettings
from tests.projects import Site, spending

ROOT = Path(__file__).parents[1]


PAGES = ["../README.md", "../warehouse/README.md", *sorted(file.name for file in ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def follow(site, commands):
    """Run a page's commands, with a model that needs no download. Returns what the last one printed."""
    for line in commands.replace("&&", "\n").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "cp":
            shutil.copy(*arguments)
        elif program not in ("mkdir", "cd") and arguments != ["ui"]:
            assert program == "anollm"
            said = site.cli(*arguments, *["--preset", "small"] * (arguments[0] == "init"))
    return said


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A folder with the two files that the pages start from."""
    monkeypatch.chdir(tmp_path)
    spending(300).to_csv("history.csv", index=False)
    spending(50, first=1000, wrong=6).to_csv("june.csv", index=False)
    return Site(tmp_path)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The repository's own project, with a model that needs no download."""
    site = Site(tmp_path_factory.mktemp("demo"))
    text = (ROOT / "dagster_project.toml").read_text()
    text = text.replace('"fast"', '"small"\nsteps = 200').replace('memo = "text"', 'memo = "ignore"')
    (site.root / "dagster_project.toml").write_text(text)
    return site, site.cli("demo")


def test_the_demo_says_what_it_caught_and_can_be_run_again(demo):
    site, said = demo
    caught = re.search(r"Caught (\d+) of 20 planted faults: .*slipped decimal point 4 of 4", said)
    assert int(caught[1]) >= 10
    assert caught[0] in site.cli("demo")
    assert site.one("SELECT count(*) FROM expenses.batches") == 2


@pytest.mark.parametrize("file", sorted((ROOT / "warehouse" / "queries").glob("*.sql")), ids=lambda f: f.stem)
def test_an_example_query_finds_rows(demo, file):
    assert demo[0].sql(file.read_text())
    assert file.name in (ROOT / "warehouse" / "README.md").read_text()


def test_the_page_on_sql_runs_and_names_every_column(demo):
    site, _ = demo
    assert [bool(site.sql(query)) for query in blocks("sql.md", "sql")] == [True, False, False]
    own = site.column("""
        SELECT DISTINCT column_name FROM information_schema.columns
        WHERE table_schema = 'expenses' AND column_name NOT LIKE '% (%'
            AND (column_name[1] = '_' OR column_name NOT IN (SELECT #1 FROM (DESCRIBE expenses.raw)))""")
    assert len(own) > 40
    assert [name for name in own if f"`{name}`" not in page("sql.md")] == []


def test_the_page_on_the_project_file_names_every_setting():
    names = [*TableSettings.model_fields, *RetrainSettings.model_fields, *SourceSettings.model_fields]
    assert [name for name in names if not re.search(rf"[`.\n]{name}\b", page("project-file.md"))] == []


def test_the_way_to_your_own_table(own):
    follow(own, "".join(blocks("your-table.md", "sh")))
    assert own.one("SELECT count(*) FROM payments.scores") == 50
    assert own.one("SELECT precision FROM payments.models") == 1


def test_the_readmes_commands_end_with_a_queue(own):
    targets, commands = blocks("../README.md", "sh")
    for line in targets.splitlines():
        subprocess.run(
            [*shlex.split(line, comments=True), "--dry-run"], cwd=ROOT, check=True, capture_output=True
        )
    assert re.search(r"june.csv:51 +amount is", follow(own, commands))


def test_the_readmes_query_gives_the_worst_findings(demo):
    [query] = blocks("../README.md", "sql")
    rows = demo[0].sql(query)
    assert len(rows) == 3 and rows[0][0] == demo[0].one("SELECT max(priority) FROM expenses.findings")
    assert any("(expected " in reason for *_, reason in rows)


@pytest.mark.parametrize("name", ["../README.md", "model.md"])
def test_a_python_example_flags_the_wrong_row(name, own):
    [code] = blocks(name, "python")
    names = {"normal": spending(300).drop(columns="id"), "rows": spending(5, 1000, 1).drop(columns="id")}
    exec(re.sub(r"AnoLLM\(.*?\)", 'AnoLLM(preset="small", steps=80)', code), names)
    assert names["model"].predict(names["rows"])[-1] == 1


def test_the_examples_of_a_connection_and_of_merged_definitions_run(demo, monkeypatch):
    monkeypatch.chdir(demo[0].root)
    names = {"your_definitions": dg.Definitions(assets=[dg.AssetSpec("yours")])}
    exec("".join(blocks("sql.md", "python") + blocks("operating.md", "python")), names)
    with names["db"] as db:
        assert db.sql("FROM expenses.scores").fetchall()
    assert len(names["defs"].resolve_all_asset_specs()) == 11


def test_every_example_of_settings_parses():
    examples = [text for name in PAGES for text in blocks(name, "toml")]
    assert examples and all(Project.parse(Path("dagster_project.toml"), text).tables for text in examples)


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_links_lead_somewhere(name):
    source = ROOT / "docs" / name
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page(name)):
        target = source.parent / file if file else source
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
