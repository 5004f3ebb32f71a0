from tests.projects import Site, spending


def test_the_demo_will_not_spoil_a_real_table(tmp_path):
    site = Site(tmp_path)
    spending(50).to_csv(tmp_path / "real.csv", index=False)
    site.cli("init", "expenses", tmp_path / "real.csv")
    assert "of its own" in site.cli("demo", code=1)
    assert [file.name for file in (tmp_path / "warehouse" / "landing").rglob("*.csv")] == ["real.csv"]
