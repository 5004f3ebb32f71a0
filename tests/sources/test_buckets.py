import logging
import sys
import time

import fsspec
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline import pending
from anollm_pipeline.pipeline.report import problems
from anollm_pipeline.sources import background, feeds
from anollm_pipeline.sources.buckets import Object
from tests.orchestration.driving import Sensor
from tests.projects import Site, spending
from tests.sources.taking import take


def put(s3, name, rows):
    s3.files.pipe(f"{s3.bucket}/{name}", rows.to_csv(index=False).encode())


@pytest.fixture
def site(s3, new):
    return new.set(source={"incoming": f"s3://{s3.bucket}/cards/*.csv"})


@pytest.fixture
def downloads(s3, monkeypatch):
    """The keys that were asked for."""
    import s3fs

    keys, call = [], s3fs.S3FileSystem._call_s3

    async def counting(self, method, *arguments, **options):
        if method == "get_object":
            keys.append(options["Key"])
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counting)
    return keys


def before_download(monkeypatch, action):
    fetch = Object.fetch
    monkeypatch.setattr(Object, "fetch", lambda *arguments: action() or fetch(*arguments))


def test_each_version_is_downloaded_once(s3, site, downloads):
    assert take(site) == []  # a prefix with no objects is no mistake
    for name in "cards/a [1].csv", "cards/old/b.csv", "cards/c.txt", "cards/.d.csv", "cards2/e.csv":
        put(s3, name, spending(10))
    assert take(site) == [10]
    put(s3, "cards/a [1].csv", spending(10))
    site.table.layout.seen.unlink()  # as after a kill just behind the batch
    assert take(site) == [] and take(site) == [] and downloads == ["cards/a [1].csv"]
    put(s3, "cards/a [1].csv", spending(10).replace({"Fleet": "Fleat"}))  # of the same size
    assert take(site) == [(spending(10).department == "Fleet").sum()] and len(downloads) == 2


def test_a_listing_goes_past_a_thousand_objects(s3, site):
    s3.files.pipe({f"{s3.bucket}/cards/{number}.csv": b"" for number in range(1010)}, batch_size=8)
    put(s3, "cards/last.csv", spending(10))
    assert take(site) == [10] and len(feeds.of(site.table, "incoming")[0].listing()) == 1011


def test_init_drafts_from_a_prefix_and_the_source_inside_it_keeps_its_objects(s3, tmp_path):
    put(s3, "cards/2025/past.csv", spending(100))
    put(s3, "cards/new/now.csv", spending(10, 1000))
    site, url = Site(tmp_path), f"s3://{s3.bucket}/cards"
    site.cli("init", "spend", f"{url}/", "--incoming", f"{url}/new", "--key", "id")
    assert site.table.settings.columns["amount"] == "number" and take(site) == [100, 10]
    assert [(batch.source, batch.file) for batch in site.table.batches()] == [
        ("normal", "2025/past.csv"),
        ("incoming", "now.csv"),
    ]


def test_an_object_that_changes_after_its_listing_waits_for_the_next_run(s3, site, monkeypatch):
    put(s3, "cards/a.csv", spending(10))
    with monkeypatch.context() as patch:
        before_download(patch, lambda: put(s3, "cards/a.csv", spending(12)))
        assert take(site) == []
    assert take(site) == [12]


def test_a_server_that_is_killed_in_mid_read_loses_and_doubles_nothing(s3, site, downloads, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    for number in range(3):
        put(s3, f"cards/{number}.csv", spending(10, 100 * number))
    with monkeypatch.context() as patch, pytest.raises(UserError, match="cannot be read"):
        before_download(patch, lambda: s3.kill() if downloads else None)
        take(site)
    with pytest.raises(UserError, match="cannot be read"):
        take(site)
    s3.start()
    assert take(site) == [10, 10] and downloads.count("cards/0.csv") == 1
    assert site.sql("SELECT sum(rows_read) FROM spend.batches") == [(30,)]


def test_the_sensor_takes_in_a_new_object_and_waits_for_no_slow_listing(s3, site, monkeypatch):
    monkeypatch.setattr(background, "_WAIT_SECONDS", 100)
    put(s3, "cards/a.csv", spending(10))
    sensor = Sensor(site, "intake_on_arrival")
    assert sensor.tick() == "ran" and list(site.states()) == ["a.csv"]
    put(s3, "cards/b.csv", spending(10, 100))
    background.LISTINGS.clear()
    monkeypatch.setattr(background, "_WAIT_SECONDS", 0)
    s3.freeze()
    assert sensor.tick() == "No new file is in incoming/."
    s3.start()
    monkeypatch.setattr(background, "_WAIT_SECONDS", 100)
    assert sensor.tick() == "ran" and len(site.states()) == 2


def test_a_slow_listing_is_not_repeated_at_once(monkeypatch):
    monkeypatch.setattr(background, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(background, "_REST", 10_000)
    listing, calls = background.BackgroundListing(), []

    def slow():
        calls.append(time.sleep(0.01))
        return ["found"]

    assert [listing.latest(slow), listing.latest(slow)] == [["found"]] * 2 and len(calls) == 1


@pytest.mark.parametrize("place", ["cards/*.csv", "cards", "*/2026-*.csv"])
def test_refused_keys_and_a_missing_bucket_are_not_taken_for_an_empty_one(
    s3, new, place, monkeypatch, caplog
):
    with pytest.raises(UserError, match="does not exist"):
        take(new.set(source={"incoming": f"s3://absent/{place}"}))
    monkeypatch.setattr(background, "_WAIT_SECONDS", 100)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wr0ng-Secret")
    with caplog.at_level(logging.DEBUG), pytest.raises(UserError, match="refused access") as raised:
        take(new.set(source={"incoming": f"s3://{s3.bucket}/{place}"}))
    assert "wr0ng-Secret" not in str(raised.value) + caplog.text and s3.key not in caplog.text
    assert any("refused access" in sentence for sentence in problems.standing(new.table).values())


def test_an_object_that_may_not_be_read_stops_no_other(new, monkeypatch, tmp_path):
    files, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    for number, name in enumerate(["closed", "open"]):
        files.pipe(f"{root}/{name}.csv", spending(10, 100 * number).to_csv(index=False).encode())
    get = type(files).get_file

    def refusing(self, path, copy):
        if "closed" in path:
            raise PermissionError
        get(self, path, copy)

    with monkeypatch.context() as patch:
        patch.setattr(type(files), "get_file", refusing)
        assert take(new.set(source={"incoming": root})) == [10]
    assert "closed.csv cannot be downloaded" in problems.standing(new.table)["locked incoming/closed.csv"]
    assert take(new) == [10] and "locked incoming/closed.csv" not in problems.standing(new.table)


def test_missing_keys_and_drivers_are_named(s3, site, monkeypatch):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.delenv(name)
    with pytest.raises(UserError, match="needs keys"):
        take(site)
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3")
    with pytest.raises(UserError, match=r'pip install "anollm-pipeline\[s3\]"'):
        take(site)


def test_a_bucket_that_is_gone_stops_no_scoring_of_other_files(trained):
    trained.set(source={"normal": "memory://gone/normal"}).land("incoming/new.csv", spending(10, 1000))
    assert pending.has_intake(trained.table, "normal")
    assert [scoring.rows for scoring in trained.run()] == [10]
    assert any("gone/normal does not exist" in said for said in problems.standing(trained.table).values())


def test_two_hosts_files_of_one_name_are_two_arrivals():
    same = [
        Object("normal", "a.csv", 1, 0, f"sftp://{host}/x", "/x/a.csv", "1") for host in ("north", "south")
    ]
    assert list(map(str, feeds.in_order(same))) == ["sftp://north/x/a.csv", "sftp://south/x/a.csv"]
    assert same[0].mark != same[1].mark


@pytest.mark.parametrize("place", ["cards", "cards/*.csv", "cards/**/*.csv"])
def test_keys_for_one_prefix_find_nothing_new_while_it_is_empty(s3, new, place, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.prefix_key)
    assert take(new.set(source={"incoming": f"s3://{s3.bucket}/{place}"})) == []
    put(s3, "cards/a.csv", spending(10))
    assert take(new) == [10]
    with pytest.raises(UserError, match="refused access"):
        take(new.set(source={"incoming": f"s3://{s3.bucket}/other{place}"}))


def test_the_side_files_of_spark_and_athena_are_passed_over(s3, new):
    query = "0b1c2d3e-0000-4000-8000-123456789abc"
    data = ["_day=1/part-0.csv", f"{query}.csv"]
    beside = ["_temporary/0/task_1/part-0.csv", "_delta_log/00000.json", "_spark_metadata/0", "_SUCCESS"]
    beside += [
        "_committed_17",
        "_started_17",
        "day=1_$folder$",
        f"{query}.csv.metadata",
        f"{query}-manifest.csv",
    ]
    for number, name in enumerate(data + beside):
        put(s3, f"_exports/{name}", spending(2, 10 * number))
        new.land(f"normal/{name}", spending(2, 10 * number))
    take(new.set(source={"incoming": f"s3://{s3.bucket}/_exports"}))
    assert sorted(batch.file for batch in new.table.batches()) == sorted(data * 2)
