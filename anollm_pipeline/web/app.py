"""The page's addresses."""

import logging
from collections.abc import Awaitable, Callable

import duckdb
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from anollm_pipeline.errors import UserError
from anollm_pipeline.web import pages, posts
from anollm_pipeline.web.guard import Access, Guard, too_large
from anollm_pipeline.web.inbox import Filters, Inbox
from anollm_pipeline.web.last_night import last_night
from anollm_pipeline.web.rendering import STATIC, notice, render
from anollm_pipeline.web.tables import Tables
from anollm_pipeline.web.visit import Visit, as_text

_Handler = Callable[[Visit], Response]
_ROUTES: list[tuple[str, str, _Handler]] = [
    ("GET", "", pages.inbox_page),
    ("POST", "", posts.decide_many),
    ("GET", "findings/{finding}", pages.finding_page),
    ("POST", "findings/{finding}", posts.decide_one),
    ("GET", "changed", pages.changed_page),
    ("GET", "standing", pages.standing_page),
    ("POST", "standing", posts.end_standing),
    ("GET", "workbook", pages.download),
    ("GET", "report", pages.report),
    ("POST", "upload", posts.upload),
    ("POST", "undo", posts.undo),
]

log = logging.getLogger(__name__)


def build_app(tables: Tables, access: Access) -> Starlette:
    def home(request: Request) -> Response:
        indexes = tables.indexes()
        if len(indexes) == 1:
            return RedirectResponse(f"/{next(iter(indexes))}/", 303)
        listed = {}
        for name, index in indexes.items():
            with index.reading() as reading:
                listed[name] = Inbox(reading, Filters()).totals(), last_night(reading)
        return render("home", tables=listed, reviewer=request.state.reviewer)

    def sign_out(request: Request) -> Response:
        response = notice(200, "You have signed out", "To come back, open your link again.")
        response.delete_cookie(access.cookie)
        return response

    def endpoint(handler: _Handler) -> Callable[[Request], Awaitable[Response]]:
        def answer(request: Request, form: FormData) -> Response:
            query = {
                name: as_text(value)
                for name, value in {**request.query_params, **request.path_params}.items()
            }
            if not (index := tables.indexes().get(query["table"])):
                raise HTTPException(404)
            return handler(Visit(tables, access.links, index, request.state.reviewer, query, form))

        async def read_and_answer(request: Request) -> Response:
            async with request.form(max_files=1) as form:
                return await run_in_threadpool(answer, request, form)

        return read_and_answer

    routes = [
        Route("/", home),
        Route("/_sign-out", sign_out, methods=["POST"]),
        Mount(STATIC, StaticFiles(packages=[(__package__, "static")])),
        Route("/{table}", _with_slash),
        *(
            Route(f"/{{table}}/{path}", endpoint(handler), methods=[method])
            for method, path, handler in _ROUTES
        ),
    ]
    handlers: dict[object, Callable[[Request, Exception], Response]] = {
        **dict.fromkeys([UserError, OSError, duckdb.Error], _failed),
        404: _unknown,
        405: _unknown,
        413: too_large,
        500: _crashed,
    }
    app = Starlette(routes=routes, middleware=[Middleware(Guard, access)], exception_handlers=handlers)
    app.router.redirect_slashes = False  # it would name the scheme and host behind a proxy
    return app


def _with_slash(request: Request) -> Response:
    if not (table := request.path_params["table"]).isidentifier():
        raise HTTPException(404)
    return RedirectResponse(f"/{table}/?{request.url.query}".rstrip("?"), 303)


def _unknown(request: Request, error: Exception) -> Response:
    return render("notice", 404, title="There is no such page", lines=[], home=True)


def _failed(request: Request, error: Exception) -> Response:
    """Such as a full disk, or a file that a run is replacing."""
    log.error("The review page failed: %s", error)
    again = "Go back and try again. If it keeps failing, tell whoever runs this page."
    return render("notice", 503, title="That did not work", lines=[str(error), again], home=True)


def _crashed(request: Request, error: Exception) -> Response:
    """The server logs the traceback."""
    said = (
        f"It failed with {type(error).__name__}. Tell whoever runs this page: its terminal has the details."
    )
    return render("notice", 500, title="That did not work", lines=[said], home=True)
