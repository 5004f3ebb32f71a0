from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.demo_data import expenses


def test_the_table_is_seeded_and_has_every_role():
    normal, incoming, faults = expenses(0)
    assert (len(normal), len(incoming), len(faults), faults.nunique()) == (3000, 1000, 20, 5)
    assert incoming.equals(expenses(0)[1])
    assert normal["spent_at"].max() <= incoming.set_index("expense_id").drop(faults.index)["spent_at"].min()
    roles = {column.role for column in Schema.draft(normal).columns.values()}
    assert roles == {"id", "time", "category", "number", "text"}


def test_the_rows_that_break_the_tables_habits_are_the_planted_ones():
    normal, incoming, faults = expenses(1)
    rows = incoming.set_index("expense_id")

    def unheard_of(key, column):
        return rows[column] != rows[key].map(normal.groupby(key)[column].first())

    found = {
        "slipped decimal point": rows["amount"]
        > 10 * rows["merchant"].map(normal.groupby("merchant")["amount"].mean()),
        "miscoded category": unheard_of("merchant", "category"),
        "wrong department": unheard_of("employee", "department"),
        "odd hour": rows["spent_at"].dt.hour < 5,
    }
    for kind, mask in found.items():
        assert list(rows.index[mask]) == list(faults.index[faults == kind])
