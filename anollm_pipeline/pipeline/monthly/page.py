"""The report as one HTML page, which has no script and loads nothing."""

from collections import Counter
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from anollm_pipeline.errors import UserError
from anollm_pipeline.findings.kinds import KINDS
from anollm_pipeline.pipeline.monthly.days import bad_spells, days_of
from anollm_pipeline.pipeline.monthly.figures import Basis, figures, time_column
from anollm_pipeline.pipeline.monthly.month import Month
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review.cells import spelled
from anollm_pipeline.pipeline.review.queue import drafted_columns
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table


def render(table: Table, month: str | None = None, basis: Basis | None = None) -> str:
    """`month` is YYYY-MM, by default that of the newest batch.

    With no `basis`, rows count by their arrival. But a month from before the first batch goes by their dates.
    """
    zone, time = ZoneInfo(table.settings.timezone), time_column(table)
    arrived = [batch for batch in table.batches() if batch.source == "incoming" and not batch.dropped]
    chosen = (
        Month.parse(month, zone)
        if month
        else Month.around(arrived[-1].arrived_at if arrived else now(), zone)
    )
    if chosen.span[0] > now():
        raise UserError(f"{chosen.first:%B %Y} has not begun. Choose an earlier month.")
    if basis == "date" and not time:
        raise UserError(f"{table.name} has no time column, so its rows can only be counted by their arrival.")
    basis = basis or ("date" if time and arrived and chosen.span[1] <= arrived[0].arrived_at else "arrival")
    own, waiting = [batch for batch in arrived if batch.arrived_at in chosen], {b.id for b in table.waiting()}
    days = days_of(table, chosen)
    return _template().render(
        table=table.name,
        month=chosen,
        made=now().astimezone(zone),
        by_date=time if basis == "date" else None,
        amount=drafted_columns(table).get("amount"),
        found=figures(table, chosen, basis),
        held=[batch.file for batch in own if batch.held],
        waiting=[batch.file for batch in own if batch.id in waiting],
        rejected=sum(batch.rows_rejected for batch in own if batch.stored),
        days=days,
        nights=Counter(day.state for day in days),
        spells=bad_spells(days),
    )


@cache
def _template() -> Template:
    loader = FileSystemLoader(Path(__file__).parent)
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    jinja.filters |= {
        "number": "{:,}".format,
        "money": lambda value: "–" if value is None else f"{value:z,.2f}",
        "share": lambda value: "–" if value is None else f"{value:.0%}",
        "day": lambda day: f"{day.day} {day:%B}",
        "kind": lambda kind: KINDS[kind].title,
        "cell": lambda value: spelled(value) or "blank",
        "counted": count,
    }
    return jinja.get_template("page.html")
