"""`anollm scan`: score one file with no project."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from anollm_pipeline.cli.options import reading_options
from anollm_pipeline.cli.terminal import say, shortened
from anollm_pipeline.detectors import check_table_detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import ReadOptions
from anollm_pipeline.files.write import check_destination
from anollm_pipeline.settings import ModelSettings

if TYPE_CHECKING:
    from anollm_pipeline.scan.score import Scan

_FILE = click.Path(path_type=Path)
_SHOWN_CELLS = 12
_SHOWN_LINES = 8


@click.command()
@click.argument("file", type=_FILE)
@click.option("--normal", type=_FILE, help="Learn from this file, and not from FILE itself.")
@click.option("--out", type=_FILE, help="Write every row and its scores to a .csv, .parquet or .xlsx file.")
@click.option("--preset", metavar="NAME", help="fast (the default), small or paper.")
@click.option("--detector", metavar="NAME", help="anollm (the default), or another such as knn.")
@click.option("--label", metavar="COL", help="A column of known outcomes, to measure the scores against.")
@click.option(
    "--column", "roles", metavar="COL=ROLE", multiple=True, help="number, category, text, time, id or ignore."
)
@click.option(
    "--top", type=click.IntRange(0), default=20, show_default=True, help="How many findings to print."
)
@click.option(
    "--alert-rate", type=float, help="The share of normal rows that may be flagged.  [default: 0.005]"
)
@click.option("--steps", type=int, help="Training steps, if not set by the table's size.")
@click.option("--base-model", metavar="NAME", help="A language model's name or folder.")
@reading_options
@click.option(
    "--alias", "aliases", metavar="HEADER=COL", multiple=True, help="Read a header as another column."
)
def scan(
    file: Path,
    normal: Path | None,
    out: Path | None,
    label: str | None,
    roles: tuple[str, ...],
    aliases: tuple[str, ...],
    top: int,
    **settings: Any,
) -> None:
    """Score one file with no project, and print its findings.

    Without --normal, each half of the rows is scored by a model that learned from the other half.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    reading = {name: given.pop(name) for name in ReadOptions.model_fields if name in given}
    options = ReadOptions.parse(reading | {"aliases": _pairs("--alias", aliases)})
    model = ModelSettings.parse(given)
    check_table_detector(model.detector)
    if out:
        check_destination(out)
        if out.exists() and any(
            source and source.exists() and out.samefile(source) for source in (file, normal)
        ):
            raise UserError(f"--out would overwrite {out.name}, which is being read. Give it another name.")

    from anollm_pipeline.scan.score import scan as scan_file  # takes seconds, so mistakes are told first

    result = scan_file(file, normal, model, options, label=label, columns=_pairs("--column", roles), out=out)
    if out:
        result.write(out)
    _print_worst(result, top)
    _print_summary(result, label, out)


def _pairs(option: str, pairs: tuple[str, ...]) -> dict[str, Any]:
    for pair in pairs:
        if "=" not in pair:
            raise UserError(f'{option} takes two names with = between them, and got "{pair}".')
    return dict(pair.rsplit("=", 1) for pair in pairs)


def _print_worst(result: Scan, top: int) -> None:
    """The findings, each by its oddest row, and then the oddest rows that are in none."""
    scores = result.scores["anomaly_score"]
    for kind, priority, reason, _, rows, _ in result.findings.head(top).itertuples(index=False):
        row = scores[rows].idxmax()
        others = [str(result.lines[each]) for each in rows if each != row]
        more = f" and {len(others) - _SHOWN_LINES:,} more" * (len(others) > _SHOWN_LINES)
        beside = f"  with line{'s' * (len(others) > 1)} {', '.join(others[:_SHOWN_LINES])}{more}" * bool(
            others
        )
        _print_row(result, row, f"  flagged: {kind}, priority {priority:.0f}{beside}", reason)
    for row in scores[~result.scores["anomaly_flag"]].nlargest(max(top - len(result.findings), 0)).index:
        _print_row(result, row, "", result.scores["anomaly_reason"][row])


def _print_row(result: Scan, row: int, finding: str, reason: object) -> None:
    heading = f"line {result.lines[row]}  score {result.scores['anomaly_score'][row]:,.1f}{finding}"
    say(heading, bold=True, fg="red" if finding else None)
    if isinstance(reason, str) and reason:
        say(f"  {reason}")
    cells = [shortened(cell) for cell in result.rows.iloc[row].fillna("")]
    say("  " + " | ".join(cells[:_SHOWN_CELLS] + ["…"] * (len(cells) > _SHOWN_CELLS)), dim=True)


def _print_summary(result: Scan, label: str | None, out: Path | None) -> None:
    scored, rejected = len(result.rows), len(result.rejects)
    say()
    say(
        f"{result.path.name}: {scored + rejected:,} rows read, {rejected:,} rejected, {scored:,} scored, "
        f"{result.scores['anomaly_flag'].sum():,} flagged."
    )
    if len(kinds := result.findings["kind"].value_counts()):
        each = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items())
        say(f"{kinds.sum():,} finding{'s' * int(kinds.sum() > 1)}: {each}.")
    if quality := result.quality():
        say(f'Against "{label}": AUC {quality[0]:.3f}, average precision {quality[1]:.3f}.')
    elif label:
        say(f'There is no AUC, since "{label}" does not mark both anomalies and normal rows in this file.')
    if out:
        say(f"Wrote {out}.")
