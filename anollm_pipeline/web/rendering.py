"""Templates, in which every value is escaped, and how they write cells."""

from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import jinja2
from starlette.responses import HTMLResponse

from anollm_pipeline.findings.kinds import KINDS
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review.cells import spelled

STATIC = "/_static"  # no table's name starts so


def money(value: float | None) -> str:
    return "" if value is None else f"{value:,.2f}"


def moment(time: datetime, zone: str) -> str:
    """The log's times are UTC, and do not say so."""
    local = time.replace(tzinfo=time.tzinfo or UTC).astimezone(ZoneInfo(zone))
    return f"{local:%Y-%m-%d at %H:%M %Z}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"cell": spelled, "money": money, "moment": moment, "count": count, "n": "{:,}".format}
_TEMPLATES.globals |= {"STATIC": STATIC, "KINDS": KINDS}


def render(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status)


def notice(status: int, title: str, *lines: str) -> HTMLResponse:
    """A page that shows nothing of the project."""
    return render("notice", status, title=title, lines=lines)
