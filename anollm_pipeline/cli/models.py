"""`anollm models`: list a table's models."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.terminal import print_table, say
from anollm_pipeline.store import sql
from anollm_pipeline.store.views import Views


@click.command()
@click.argument("table")
@click.pass_obj
def models(folder: Path, table: str) -> None:
    """List a table's models, with their quality and the precision of their reviewed flags."""
    opened = open_table(folder, table)
    with sql.connect() as db:
        found = db.sql(f"""
            SELECT _model AS model, state || if(held, ', held', '') AS state,
                strftime(trained_at, '%Y-%m-%d %H:%M') AS "trained (UTC)", training_rows AS "rows",
                coalesce(preset, detector) AS detector, auc::DECIMAL(4, 3) AS "held-out AUC",
                format('{{:.3f}} ({{}})', baseline_auc, baseline) AS "baseline AUC", auc_against AS against,
                reviewed_flags AS reviewed, "precision"::DECIMAL(3, 2) AS "precision", message
            FROM ({Views(opened.layout).models()})
        """)
        header, rows = found.columns, found.fetchall()
    if not rows:
        say(f"{table} has no model yet. Train one with: {command(opened.project)} run")
        return
    print_table(header[:-1], [row[:-1] for row in rows])
    say(
        "The AUC ranks held-out normal rows against the rows under `against`. It compares models, and does not "
        "say how many flags are real faults. That is the precision, among the flags that were reviewed.",
        dim=True,
    )
    for model, state, *_, message in rows:
        if state == "refused":
            say(f"{model} was refused: {message}")
