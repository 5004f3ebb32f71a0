"""`anollm bench`: compare detectors on labelled files."""

from pathlib import Path
from typing import Any

import click

from anollm_pipeline.bench.compare import Comparison
from anollm_pipeline.bench.protocol import Protocol
from anollm_pipeline.bench.report import write_report
from anollm_pipeline.bench.sets import find_sets
from anollm_pipeline.bench.specs import parse_specs
from anollm_pipeline.bench.summary import Summary
from anollm_pipeline.bench.tables import tables
from anollm_pipeline.errors import UserError

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--detectors",
    metavar="LIST",
    multiple=True,
    default=["fast,small,knn,iforest,pca,ecod"],
    show_default=True,
    help="Presets and detectors between commas, each with any settings, as in paper:steps=100,knn. "
    "`all` is every detector but the presets.",
)
@click.option("--set", "shared", metavar="NAME=VALUE", multiple=True, help="A setting for every detector.")
@click.option("--label", metavar="COL", default="is_anomaly", show_default=True, help="The column of labels.")
@click.option("--by", metavar="COL", help="Also report the AUC for each kind of anomaly in this column.")
@click.option("--column", "roles", metavar="COL=ROLE", multiple=True, help="Override a drafted role.")
@click.option("--train", type=_PATH, metavar="FILE", help="Train on this file, and test on PATH.")
@click.option("--cross-validate", is_flag=True, help="Use stratified cross-validation, with 10 folds.")
@click.option("--folds", type=int, metavar="N", help="Cross-validate with N folds.")
@click.option(
    "--seeds", type=click.IntRange(1), metavar="N", help="Seeds to run.  [default: 5, or 1 with folds]"
)
@click.option("--sample", type=int, metavar="N", help="First cut each set to a stratified sample of N rows.")
@click.option("--max-train", type=int, metavar="N", help="Cap the normal training rows.")
@click.option("--max-test", type=int, metavar="N", help="Cap the normal test rows, and weight them to match.")
@click.option(
    "--contamination",
    type=float,
    metavar="SHARE",
    default=0.0,
    help="Hide anomalies among the training rows, up to this share of them.",
)
@click.option("--labels", type=int, metavar="N", help="Train on up to N labelled anomalies too.")
@click.option("--reuse-embeddings", is_flag=True, help="Embed each text once. Timings then leave that out.")
@click.option(
    "--metric",
    type=click.Choice(["auc_roc", "auc_pr", "f1"]),
    default="auc_roc",
    show_default=True,
    help="What ranks the detectors.",
)
@click.option("--out", type=_PATH, default="bench-results", show_default=True, help="The folder for results.")
@click.option("--rerun", is_flag=True, help="Repeat finished runs, in place of resuming.")
def bench(
    paths: tuple[Path, ...],
    detectors: tuple[str, ...],
    shared: tuple[str, ...],
    roles: tuple[str, ...],
    train: Path | None,
    cross_validate: bool,
    folds: int | None,
    seeds: int | None,
    metric: str,
    out: Path,
    rerun: bool,
    **options: Any,
) -> None:
    """Compare detectors on labelled files or folders.

    By default each one trains on half of the normal rows, and is tested on the rest plus the anomalies.
    """

    folds = 10 if cross_validate and folds is None else folds
    if folds and (train or options["contamination"]):
        raise UserError(
            "Cross-validation picks the training rows itself. Leave out --train and --contamination."
        )
    columns = dict(role.rpartition("=")[::2] for role in roles)
    protocol = Protocol.parse({**options, "folds": folds, "columns": columns})
    comparison = Comparison(
        parse_specs(detectors, shared), protocol, seeds or (1 if folds else 5), out, rerun
    )
    if rows := comparison.run(find_sets(paths, train)):
        summary = Summary.of(rows, metric)
        for table in tables(summary):
            click.echo(table)
        click.echo(f"Wrote {', '.join(map(str, write_report(summary, out)))}")
    if comparison.failures:
        raise UserError("\n".join(["Not finished:", *map(": ".join, comparison.failures.items())]))
