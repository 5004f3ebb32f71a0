"""`anollm models` and `anollm rollback`: look after a table's models."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.terminal import print_table, say


@click.command()
@click.argument("table")
@click.pass_obj
def models(folder: Path, table: str) -> None:
    """List a table's models, with their quality and the precision of their reviewed flags."""
    from anollm_pipeline.store import sql
    from anollm_pipeline.store.views import Views

    opened = open_table(folder, table)
    with sql.connect() as db:
        found = db.sql(f"""
            SELECT _model AS model, state || if(held, ', held', '') AS state,
                strftime(trained_at, '%Y-%m-%d %H:%M') AS "trained (UTC)", training_rows AS "rows",
                coalesce(preset, detector) AS detector, auc::DECIMAL(4, 3) AS AUC,
                format('{{:.3f}} ({{}})', baseline_auc, baseline) AS "baseline AUC", auc_against AS against,
                reviewed_flags AS reviewed, "precision"::DECIMAL(3, 2) AS "precision", message
            FROM ({Views(opened.layout).models()}) ORDER BY trained_at
        """)
        header, rows = found.columns, found.fetchall()
    if not rows:
        say(f"{table} has no model yet. Train one with: {command(opened.project)} run")
        return
    print_table(header[:-1], [row[:-1] for row in rows])
    for model, state, *_, message in rows:
        if state == "refused":
            say(f"{model} was refused: {message}")


@click.command()
@click.argument("table")
@click.argument("model", required=False)
@click.option("--release", is_flag=True, help="Let retrains replace the live model again.")
@click.pass_obj
def rollback(folder: Path, table: str, model: str | None, release: bool) -> None:
    """Make an earlier model live, by default the one before, and hold it until --release."""
    from anollm_pipeline.pipeline.train.promotion import roll_back
    from anollm_pipeline.pipeline.write_lock import writing

    with writing(open_table(folder, table)) as opened:
        ledger = roll_back(opened, model, release)
    if release:
        say(f"{ledger.live} is live, and the next retrain may replace it.")
    else:
        say(
            f"{ledger.live} is live, and stays so until: {command(opened.project)} rollback {table} --release"
        )
        say(f"Old scores stand. To redo some: {command(opened.project)} rescore {table} BATCH...")
