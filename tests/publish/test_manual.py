"""From a PostgreSQL table to the manual's joined query, as a user who may only read that table."""

import re
import shlex

import dagster as dg

from anollm_pipeline.orchestration.instance import open_instance
from anollm_pipeline.project import Project
from tests.projects import KNN, Site, spending
from tests.test_manual import blocks, page


def test_the_manual_leads_from_a_table_to_a_joined_query(postgres, tmp_path, monkeypatch):
    role = f"reader_{postgres.database}"
    postgres.sql(f"""
        CREATE TABLE spend (id bigint, merchant text, amount numeric, audited bool, updated_at timestamptz);
        CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'; GRANT SELECT ON spend TO {role}
    """)
    with postgres.connect() as connection, connection.cursor().copy("COPY spend FROM STDIN") as copy:
        for number, row in enumerate(spending(340, wrong=1).itertuples()):
            copy.write_row([2**60 + number, row.expense, row.amount, number < 300, "2026-06-01"])
    monkeypatch.setenv("ERP_URL", postgres.url.replace(f"//{postgres.login}:", f"//{role}:"))
    site = Site(tmp_path)
    [init] = re.findall(r"anollm (init .*)", blocks("sources.md", "sh")[0].replace("\\\n", ""))
    site.cli(*shlex.split(init))
    file = tmp_path / "dagster_project.toml"
    settings = re.sub(r"\[tables.cards.model\][^[]*", "", file.read_text())
    settings += "\n[tables.cards.model]\n" + "".join(f'{name} = "{value}"\n' for name, value in KNN.items())
    file.write_text(settings + blocks("publish.md", "toml")[0].partition("\n\n")[2])

    assert 'There is no schema "audit"' in site.cli("run", code=1)
    postgres.sql(f"CREATE SCHEMA audit; GRANT USAGE, CREATE ON SCHEMA audit TO {role}")
    assert "Published to audit.cards_scores" in site.cli("run")
    [query] = blocks("publish.md", "sql")
    assert postgres.sql(query)[0][0] == 2**60 + 339
    columns = postgres.sql("SELECT column_name FROM information_schema.columns WHERE table_schema = 'audit'")
    assert {name for (name,) in columns if f"`{name}`" not in page("publish.md")} == {"id"}

    postgres.sql("UPDATE spend SET amount = amount / 1000, updated_at = now() WHERE amount > 5000")
    site.cli("run")
    assert 2**60 + 339 not in [row[0] for row in postgres.sql(query)]
    assert postgres.sql("SELECT count(*) FROM spend JOIN audit.cards_scores USING (id)") == [(40,)]
    with open_instance(Project.load(tmp_path)) as instance:
        assert instance.get_runs_count(dg.RunsFilter(job_name="anollm_cards_train")) == 1
