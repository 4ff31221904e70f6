"""Turns away requests that are foreign, unauthorized or oversized, before any route sees them."""

import base64
import hmac
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .options import Options

_MAX_URL = 8192
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, options: Options) -> None:
        self._app = app
        self._options = options

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, token = Headers(scope=scope), self._options.token
        host = _HOST.fullmatch(headers.get("host", "").lower())
        if not host or not self._options.answers_to(host[1] or host[2]):
            return _refuse(400, "This Host is not ours. If it is, add it to AMAZE_DASHBOARD_HOSTS.")
        if len(scope["raw_path"]) + len(scope["query_string"]) > _MAX_URL:
            return _refuse(414, f"The URL is longer than {_MAX_URL} bytes.")
        if scope["method"] not in ("GET", "HEAD") and _is_cross_site(headers):
            return _refuse(403, "Another site's page may not write here.")
        # A load balancer's probe has no token, and learns nothing but that Redis answers.
        needs_token = token and scope["path"] != "/health"
        if needs_token and not hmac.compare_digest(_offered_token(headers), token.encode()):
            refusal = _refuse(
                401,
                "Send AMAZE_DASHBOARD_TOKEN as a bearer token. "
                "In a browser, give it as the password, with any user name.",
            )
            refusal.headers["www-authenticate"] = 'Basic realm="AmazeGraph", charset="UTF-8"'
            return refusal
        return None


def _refuse(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)


def _is_cross_site(headers: Headers) -> bool:
    """Every browser sends one of these headers with a write. Other clients send neither."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers["host"].lower()


def _offered_token(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
