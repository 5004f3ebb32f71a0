"""A published key equals the source's, or nothing is written."""

import pytest
import sqlalchemy as sa

from anollm_pipeline.errors import UserError
from tests.projects import spending

# By a column's type, two values that are easily rounded or misspelt.
PAIRS = {
    "postgresql": {
        "bytea": (r"'\x00ff'", r"'\x20'"),
        "float8": ("0.1::float8 + 0.2", "0.3"),
        "float4": ("0.1", "123456.78"),
        "numeric": (10**19 + 1, 10**19 + 2),
        "timestamptz": ("'2026-02-01 10:00:00.000001+10'", "'2026-02-01 10:00:00.000002+10'"),
    },
    "mysql": {
        "datetime(6)": ("'2026-02-01 10:00:00.100001'", "'2026-02-01 10:00:00.100002'"),
        "binary(2)": ("x'00ff'", "x'2000'"),
        "double": ("0.1e0 + 0.2e0", "0.3"),
        "float": ("123456.78", "123456.8"),
        "bigint unsigned": (2**64 - 1, 2**64 - 2),
        "time": ("'14:30'", "'14:31'"),
    },
    "sqlite": {"blob": ("x'00ff'", "x'20'"), "real": ("0.1 + 0.2", "0.3"), "numeric": (1, 1.5)},
}


def test_a_key_of_any_type_joins_its_source(target):
    pairs = PAIRS[target.engine.dialect.name]
    key = [f"key_{number}" for number in range(len(pairs))]
    columns = ", ".join(map(" ".join, zip(key, pairs, strict=True)))
    target.sql(f"CREATE TABLE spend ({columns}, department text, expense text, amount int)")
    for values in zip(*pairs.values(), strict=True):
        row = ", ".join(map(str, values))
        target.sql(f"INSERT INTO spend VALUES ({row}, 'Fleet', 'Fuel', 60)")
    site = target.site.set(key=key, source={"url_env": "ERP_URL", "incoming_query": "SELECT * FROM spend"})
    for _ in range(2):  # the second time, as corrections
        site.run()
        assert target.publish().scores == 2
        assert [target.count(f"spend JOIN @scores USING ({name})") for name in key] == [2] * len(key)
        target.sql("UPDATE spend SET amount = 61")


def with_types(target, **types):
    target.site.set(publish={"url_env": "ERP_URL", "schema": "audit", "key_types": types})


def test_long_numbers_and_uuids_from_files_stay_exact(target):
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    target.site.set(key=["id", "token"])
    with_types(target, id="decimal", token="uuid")
    target.land("a.csv", spending(2, 1000).assign(id=[10**19 + 1, 10**19 + 2], token=uuid))
    target.publish()
    found = sorted((int(key), str(token)) for key, token in target.sql("SELECT id, token FROM @scores"))
    assert found == [(10**19 + 1, uuid), (10**19 + 2, uuid)]


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("timestamp", "2026-02-01 10:00", "2026-02-01 10:00:00.0000001"),
        ("timestamp", "2026-02-01", "2026-02-01 10:00:00+02"),
        ("binary", r"\x01", "01"),
        ("text", "x" * 200, "x" * 201),
    ],
    ids=["nanoseconds", "offset", "not hexadecimal", "long"],
)
def test_a_key_that_would_not_be_exact_is_refused_before_anything_is_written(in_mariadb, kind, good, bad):
    with_types(target := in_mariadb, id=kind)
    for name, key in {"a.csv": good, "b.csv": bad}.items():
        target.site.land(f"incoming/{name}", spending(1, len(key)).assign(id=key))
    target.site.run()
    with pytest.raises(UserError, match='The key "id" has a value'):
        target.publish()
    assert not sa.inspect(target.engine).has_schema("audit")
    target.site.cli("drop", "spend", "b.csv")
    assert target.count() == 1
