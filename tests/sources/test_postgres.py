import re
import shlex
import threading
from contextlib import closing
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.report import problems
from anollm_pipeline.sources.databases import postgres as reader
from anollm_pipeline.sources.databases.text_rows import TextWriter
from tests.projects import KNN, Site, set_clock
from tests.sources.taking import stored_anywhere, take

SPEND = """
    CREATE TABLE spend AS
    SELECT n::bigint AS id, (ARRAY['Fleet', 'Sales', 'Office'])[n % 3 + 1] AS department,
        (ARRAY['Fuel', 'Hotels', 'Paper'])[n % 3 + 1] AS expense, (20 + n % 3 * 50 + n % 17 * 0.37) AS amount,
        n <= 100 AS audited, timestamptz '2026-01-01' + n * interval '1 day' AS updated_at
    FROM generate_series(1, 120) n"""
NEWEST = "timestamptz '2026-05-01'"  # that of row 120
SOURCE = {
    "url_env": "ERP_URL",
    "normal_query": "SELECT * FROM spend WHERE audited",
    "incoming_query": "SELECT * FROM spend WHERE NOT audited AND expense NOT LIKE '%:x%'; -- tonight's",
}
CHANGED = SOURCE | {"changed": "updated_at"}


@pytest.fixture
def erp(postgres, monkeypatch):
    monkeypatch.setenv("ERP_URL", postgres.url)
    postgres.sql(SPEND)
    return postgres


@pytest.fixture
def fetched(monkeypatch):
    """The ids that the server has sent."""
    ids, add = [], TextWriter.add

    def counting(self, columns):
        ids.extend(map(int, columns[0].to_pylist()))
        add(self, columns)

    monkeypatch.setattr(TextWriter, "add", counting)
    return ids


def insert(key, stamp):
    return f"INSERT INTO spend VALUES ({key}, 'Fleet', 'Fuel', 21, false, {stamp})"


def incoming(site):
    return sorted(site.column("SELECT id::INT FROM spend.raw WHERE _source = 'incoming'"))


def test_the_manual_leads_from_a_table_to_its_queue(erp, tmp_path, monkeypatch):
    erp.sql("UPDATE spend SET amount = amount * 1000 WHERE id = 119")
    page = (Path(__file__).parents[2] / "docs" / "sources.md").read_text()
    commands = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[0].replace("\\\n", "")
    site, reads, write = Site(tmp_path), [], reader.PostgresReader.write
    monkeypatch.setattr(reader.PostgresReader, "write", lambda *a, **k: reads.append(1) or write(*a, **k))
    init, run, queue = (shlex.split(line)[1:] for line in commands.splitlines() if line.startswith("anollm"))
    said = site.cli(*init)
    file = tmp_path / "dagster_project.toml"
    assert 'audited = "ignore"' in file.read_text() and 'updated_at = "ignore"' in file.read_text()
    file.write_text(f'{file.read_text()}\n[tables.cards.model]\ndetector = "knn"\nvectors = "tfidf"\n')
    said += site.cli(*run) + site.cli(*queue)
    assert len(reads) == 5  # two queries for `init`, and all three once for the run's two jobs
    assert site.column("SELECT id FROM cards.review_queue") == ["119"]
    erp.sql("DELETE FROM spend WHERE id = 119")
    set_clock(monkeypatch, days=7)
    assert "Withdrew 1 row" in site.cli(*run) and not site.sql("FROM cards.review_queue")
    assert erp.password not in said and not stored_anywhere(site, quote(erp.password, safe=""))


def test_values_arrive_exactly(erp, new):
    erp.sql(f"ALTER DATABASE {erp.database} SET timezone = 'Asia/Tokyo'")
    erp.sql(f"ALTER DATABASE {erp.database} SET datestyle = 'SQL, DMY'")
    values = {
        "E'\\uFEFFa, \"b\"\\r\\n\\\\.'": '\ufeffa, "b"\r\n\\.',
        "9223372036854775807": "9223372036854775807",
        f"{7**50}.000000000100": f"{7**50}.0000000001",
        "100.00": "100",
        "1.234": "1.2340",
        "1.5e20::float8": "1.5e+20",
        "0.1::float8 + 0.2": "0.30000000000000004",
        "1234.5::money": "1234.5",
        "timestamptz '2026-06-01 09:00:00.25+02'": "2026-06-01 07:00:00.25+00:00",
        "timestamptz 'infinity'": "infinity",
        "date '2026-02-01'": "2026-02-01",
        "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "'{\"n\": 9007199254740993}'::jsonb": '{"n": 9007199254740993}',
        "ARRAY['a,b', NULL]": '["a,b", null]',
        "ROW(1, 'x')": '{"f1": 1, "f2": "x"}',
        "'\\x01ff'::bytea": "\\x01ff",
        "false": "false",
        "'NULL'": "NULL",
        "NULL::int": None,
        "repeat('x', 1000000)": "x" * 1_000_000,
    }
    cells = ", ".join(f'{value} AS "c %{number}"' for number, value in enumerate(values))
    query = (
        f"SELECT {cells}, 2 ^ 62::numeric + id AS big, id + 9007199254740992 AS id FROM spend WHERE id < 3"
    )
    site = new.set(columns={"c %8": "time"}, source={"url_env": "ERP_URL", "normal_query": query})
    assert take(site) == [2]
    assert site.sql("SELECT COLUMNS('^c %') FROM spend.raw") == [tuple(values.values())] * 2
    assert site.sql('SELECT id, "c %8" FROM spend.typed ORDER BY id') == [
        (key, datetime(2026, 6, 1, 7, 0, 0, 250_000)) for key in ("9007199254740993", "9007199254740994")
    ]
    assert site.table.batches()[0].source_types["id"] == "integer"


@pytest.mark.parametrize("role", ["time", "ignore"])
def test_a_timestamptz_is_judged_on_the_tables_clock(erp, new, role):
    erp.sql(
        "UPDATE spend SET updated_at = updated_at + interval '2 hours' + (id = 110)::int * interval '14 hours'"
    )
    columns = new.table.settings.columns | {"updated_at": role}
    new.set(source=SOURCE, columns=columns, time="updated_at", timezone="Australia/Brisbane")
    new.set(rules={"night": "hour(updated_at) < 6"}).run()
    met = "spend.findings JOIN spend.finding_rows USING (_finding) JOIN spend.scores USING (_row_id)"
    assert new.sql(f"SELECT id, hour(updated_at) FROM {met} WHERE kind = 'rule'") == [("110", 16)]
    assert not any(scoring.rows for scoring in new.set(timezone="Asia/Tokyo").run())  # no row is new for it
    assert new.table.typing().columns["updated_at"]["zone"] == "Asia/Tokyo"


def test_a_night_fetches_only_recent_rows_and_misses_none(erp, new, fetched):
    site = new.set(source=CHANGED)
    assert take(site) == [100, 20]
    assert site.table.typing().features == ["department", "expense", "amount"]
    fetched.clear()
    assert take(site) == [] and sorted(fetched) == [99, 100, 119, 120]
    for key, stamp in enumerate([NEWEST, f"{NEWEST} - interval '5 hours'", "NULL", "'2999-01-01'"], 201):
        erp.sql(insert(key, stamp))
    assert take(site) == [4]
    erp.sql(f"UPDATE spend SET amount = amount + id % 2, updated_at = {NEWEST} WHERE id IN (101, 102)")
    assert take(site) == [1]  # the row from the future has not moved the start
    assert incoming(site) == [101, *range(101, 121), *range(201, 205)]


def test_a_transaction_that_stays_open_for_nights_is_not_missed(erp, new, fetched, monkeypatch):
    erp.sql(f"CREATE ROLE {erp.database} LOGIN PASSWORD 'reader'; GRANT SELECT ON spend TO {erp.database}")
    monkeypatch.setenv("ERP_URL", re.sub("//.*@", f"//{erp.database}:reader@", erp.url))
    monkeypatch.setattr(reader, "_BRIEF_SECONDS", 0)
    take(site := new.set(source=CHANGED))
    with closing(erp.connect(autocommit=False)) as slow:
        slow.execute("SELECT 1")  # it has begun, and has no id of its own yet
        for key, days in (202, 10), (203, 20):
            erp.sql(insert(key, f"{NEWEST} + interval '{days} days'"))
            assert take(site) == [1]
        slow.execute(insert(201, NEWEST))
        slow.commit()
    assert take(site) == [1] and incoming(site)[-3:] == [201, 202, 203]
    fetched.clear()
    assert take(site) == [] and sorted(fetched) == [99, 100, 203]


def test_the_first_batch_is_known_by_its_own_hashes_even_after_a_drop(erp, new):
    query = "SELECT *, NULL AS \"Blank\", ' ' AS zz FROM spend"
    settings = {"columns": {"updated_at": "ignore"}, "files": {"aliases": {"amount": "total"}}}
    site = new.set(key=["expense", "id"], source={"url_env": "ERP_URL", "incoming_query": query}, **settings)
    assert take(site) == [120]
    site.cli("drop", "spend", "incoming_query")
    erp.sql("UPDATE spend SET updated_at = now(), amount = amount + (id = 7)::int")
    assert take(site) == [1]


def test_an_added_column_brings_no_row_back_until_it_is_listed(erp, new):
    take(site := new.set(source=CHANGED))
    erp.sql("ALTER TABLE spend ADD COLUMN exported bool NOT NULL DEFAULT false")
    erp.sql(insert(201, NEWEST))
    assert take(site) == [1] and "exported" in site.table.batches()[-1].new_columns
    assert take(site.set(columns=site.table.settings.columns | {"exported": "category"})) == [100, 20]


def test_a_repeated_key_is_rejected_once(erp, new):
    erp.sql(insert(120, NEWEST))
    assert take(site := new.set(source=SOURCE)) == [100, 20] and take(site) == []
    assert site.one("SELECT count(*) FROM spend.rejects") == 1


def test_the_full_read_catches_a_change_with_no_stamp(erp, new, monkeypatch):
    take(site := new.set(source=CHANGED))
    erp.sql("UPDATE spend SET amount = 1 WHERE id = 101")
    assert take(site) == []
    set_clock(monkeypatch, days=7, minutes=-5)
    assert take(site) == [1]


def test_a_server_that_is_killed_in_mid_read_loses_and_doubles_nothing(erp, new, monkeypatch):
    take(site := new.set(source=CHANGED))
    erp.sql(insert("generate_series(1001, 6000)", "now()"))
    # The server stops halfway through the rows for as long as this lock is held.
    erp.sql("""CREATE FUNCTION passes(id bigint) RETURNS bool LANGUAGE sql
        AS 'SELECT CASE WHEN id = 4000 THEN pg_advisory_xact_lock_shared(1) IS NOT NULL ELSE true END'""")
    site.set(source=CHANGED | {"incoming_query": "SELECT * FROM spend WHERE NOT audited AND passes(id)"})
    add, received, killing = TextWriter.add, [], threading.Lock()

    def kill_midway(self, columns):
        add(self, columns)
        received.extend(columns[0].to_pylist())
        if "1001" in received and killing.acquire(blocking=False):
            erp.kill()

    with monkeypatch.context() as patch, closing(erp.connect()) as blocker:
        blocker.execute("SELECT pg_advisory_lock(1)")
        patch.setattr(reader, "_BLOCK_BYTES", 1000)
        patch.setattr(TextWriter, "add", kill_midway)
        with pytest.raises(
            UserError, match=r"incoming_query of spend could not be read.*dropped the connection"
        ):
            take(site)
    assert "1001" in received and "6000" not in received and len(incoming(site)) == 20
    with pytest.raises(UserError, match="ERP_URL cannot be reached"):
        take(site)
    erp.start()
    assert take(site) == [5000] and take(site) == []
    assert incoming(site) == [*range(101, 121), *range(1001, 6001)]


def test_a_refused_login_is_reported_with_no_secret_and_files_are_still_scored(
    erp, trained, webhook, monkeypatch
):
    monkeypatch.setenv("ERP_URL", re.sub(":[^:]*@", ":wr0ng-Secret@", erp.url))
    trained.set(source={"url_env": "ERP_URL", "incoming_query": SOURCE["incoming_query"]}, model=KNN)
    trained.land("incoming/late.csv", "id,department,expense,amount\nR900,Fleet,Fuel,60\n")
    said = trained.cli("run", code=1)
    assert "ERP_URL refused the login" in said and "refused the login" in webhook.messages[-1]
    assert "wr0ng-Secret" not in said + str(webhook.messages) and not stored_anywhere(trained, "wr0ng-Secret")
    assert trained.states()["late.csv"] == "scored" and trained.table.layout.night_owed.exists()
    monkeypatch.setenv("ERP_URL", erp.url)
    assert [scoring.rows for scoring in trained.run()] == [20] and not problems.standing(trained.table)


def test_a_changed_column_holds_the_batch_and_loses_no_row(erp, new):
    take(site := new.set(source=CHANGED))
    erp.sql("ALTER TABLE spend RENAME amount TO total")
    erp.sql(insert(201, f"{NEWEST} + interval '9 days'"))
    take(site)
    assert 'add the alias "total" = "amount"' in site.table.held()[-1].held
    assert sum(take(site.set(files={"aliases": {"total": "amount"}}))) == 1
    assert incoming(site) == [*range(101, 121), 201] and not site.table.held()


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"incoming_query": "SELECT * FROM absent"}, 'relation "absent" does not exist'),
        ({"incoming_query": "DELETE FROM spend RETURNING *"}, "syntax error"),
        ({"incoming_query": "SELECT *, wipe() FROM spend"}, "read-only transaction"),
        ({"incoming_query": "SELECT id, expense::int FROM spend"}, "failed on a row"),
        ({"incoming_query": "SELECT * FROM spend a JOIN spend b ON true"}, 'two columns named "id"'),
        ({"incoming_query": "SELECT amount FROM spend"}, 'does not select the key "id"'),
        ({"incoming_query": "SELECT 1 AS id FROM pg_sleep(60)", "timeout_seconds": 1}, "took over 1 seconds"),
        ({"changed": "updated"}, 'Did you mean "updated_at"'),
        ({"changed": "expense"}, "neither times nor numbers"),
    ],
)
def test_a_mistake_is_named_without_a_cell_and_changes_nothing(erp, new, wrong, said):
    erp.sql("CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM spend; SELECT 1'")
    with pytest.raises(UserError, match=said) as raised:
        take(new.set(source={"url_env": "ERP_URL", "incoming_query": "SELECT * FROM spend"} | wrong))
    assert "Hotels" not in str(raised.value) and not new.table.batches()
    assert erp.sql("SELECT count(*) FROM spend") == [(120,)]


def test_a_server_that_freezes_in_mid_read_is_given_up(erp, new, monkeypatch):
    blocks = reader._blocks
    monkeypatch.setattr(reader, "_blocks", lambda connection: erp.freeze() or blocks(connection))
    query = "SELECT generate_series(1, 100000000) AS id"
    with pytest.raises(UserError, match="took over 2 seconds"):
        take(new.set(source={"url_env": "ERP_URL", "incoming_query": query, "timeout_seconds": 2}))
