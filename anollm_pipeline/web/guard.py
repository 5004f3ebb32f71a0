"""What every request passes first: its Host, its origin if it is a post, and its token."""

import ipaddress
import secrets
import socket
from dataclasses import dataclass
from urllib.parse import quote, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anollm_pipeline.pipeline.review.address import VARIABLE
from anollm_pipeline.web.links import Links, hashed
from anollm_pipeline.web.rendering import STATIC, notice

_COOKIE_SECONDS = 30 * 24 * 3600
_MOST_BYTES = 100_000_000  # of a post
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # under no-referrer, a browser's posts would carry no Origin
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Access:
    links: Links
    cookie: str  # its name. Browsers share cookies between ports, so each project has its own
    host: str  # that the server listens on
    public: str | None = None
    # The link that the command printed: its token, and whom it stands for. Earlier ones work only if there is one.
    printed: tuple[str, str] | None = None

    def reviewer(self, token: str) -> str | None:
        if self.printed and secrets.compare_digest(hashed(token), hashed(self.printed[0])):
            return self.printed[1]
        return self.links.reviewer(token, or_printed=bool(self.printed)) if token else None

    def knows_host(self, header: str) -> bool:
        """Another site can point a name of its own at this server. It cannot do so with an IP address."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        if name in {"localhost", self.host.lower(), urlsplit(self.public or "").hostname}:
            return True
        if is_loopback(self.host):
            return is_loopback(name)
        return name == socket.gethostname().lower() or _ip(name) is not None

    def is_own_post(self, request: Request) -> bool:
        """A browser names the page that a post comes from. Another port of the same host is another site."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin", "").lower()
        is_own = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
        return is_own and origin in (f"http://{host}", f"https://{host}", self.public)


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((ip := _ip(host)) and ip.is_loopback)


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def too_large(request: Request, error: Exception | None = None) -> Response:
    """Also the handler of a 413, for a post that states no length."""
    return notice(413, "Nothing was recorded", f"A file may have at most {_MOST_BYTES // 10**6} MB.")


class Guard:
    """It puts the reviewer's name in `request.state.reviewer`."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = RequestBodyLimitMiddleware(app, _MOST_BYTES), access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "http":
            await (self._answer(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        access, is_post = self._access, request.method not in ("GET", "HEAD")
        if not access.knows_host(request.headers.get("host", "")):
            return notice(400, "Unknown address", f"To serve the page under this name, set {VARIABLE} to it.")
        if is_post and not access.is_own_post(request):
            return notice(403, "Nothing was recorded", "That came from another site, and not from this page.")
        if request.scope["path"].startswith(f"{STATIC}/"):
            return None
        in_link = None if is_post else request.query_params.get("token")
        token = request.cookies.get(access.cookie, "") if in_link is None else in_link
        if not (reviewer := access.reviewer(token)):
            return self._refused(bool(token), is_post)
        if in_link is not None:
            return self._signed_in(request, token)
        if int(request.headers.get("content-length", 0)) > _MOST_BYTES:
            return too_large(request)
        request.state.reviewer = reviewer
        return None

    def _refused(self, has_token: bool, is_post: bool) -> Response:
        """It says how to get in, and nothing of the project."""
        ways = (
            [
                "Open the link that `anollm ui` or `anollm serve` printed in its terminal, or your personal link.",
                "If you have neither, run `anollm reviewers add NAME` in the project's folder, with your name. "
                "It prints a new link.",
            ]
            if self._access.printed
            else [
                "Open the personal link that you were given.",
                "If you have none that works, ask whoever runs this page to run `anollm reviewers add NAME`.",
            ]
        )
        return notice(
            401,
            "This link does not work" if has_token else "Open your link first",
            *["Nothing was recorded."] * is_post,
            *["It may have expired, or been revoked."] * has_token,
            *ways,
            "From then on, this address works too in this browser.",
        )

    def _signed_in(self, request: Request, token: str) -> Response:
        """The token moves to a cookie, so that no address that is copied or bookmarked holds it."""
        rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        path = "/" + quote(request.scope["path"].lstrip("/"))  # with two slashes it would name another site
        response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
        secure = (self._access.public or "").startswith("https:")
        # Lax, or a link in an alert would come without it.
        response.set_cookie(
            self._access.cookie, token, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="lax"
        )
        return response
