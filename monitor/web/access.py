"""Access control. Without a token, it serves only this machine, and refuses other sites' pages."""

import base64
import secrets
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.settings import Address
from monitor.web.report import Served

SEAL = {"X-Content-Type-Options": "nosniff", "Cross-Origin-Resource-Policy": "same-origin"}
"""Headers that keep another site from loading an answer as a script, a style or a picture."""


def refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class Guard:
    """Middleware that checks each request's token, host and origin, and adds security headers."""

    def __init__(self, app: ASGIApp, daemon: Served, public: Collection[str]) -> None:
        """The `public` paths need no token, so that Prometheus and health checks need none."""
        self._app, self._public = app, public
        self._daemon = daemon

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        error = self._objection(request)

        async def send_sealed(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SEAL)
            await send(message)

        await (refusal(request, error) if error else self._app)(scope, receive, send_sealed)

    def _objection(self, request: Request) -> HTTPException | None:
        headers, settings = request.headers, self._daemon.settings
        loopback = settings.listen.is_loopback
        token = settings.token.get_secret_value().encode() if settings.token else None
        # Only browsers send these headers. A token is no proof here: browsers remember it.
        if request.method not in ("GET", "HEAD") and {"origin", "sec-fetch-site"} & set(headers):
            return HTTPException(403, "web pages may not post to monitor")
        # A site can point its own name at 127.0.0.1, and so read what is served there.
        host = _host_name(headers.get("host", "localhost"))
        foreign = not Address(host, 0).is_loopback
        if loopback and foreign and not token:
            return HTTPException(403, "use localhost; any other name needs `token` to be set")
        if request.scope["path"] in self._public:
            # A container listens on every address but is published on loopback, so the same trick
            # works on it. Prometheus must still reach it under any name, so only browsers are
            # checked, which unlike Prometheus send Accept-Language.
            doubted = loopback or (token and "accept-language" in headers)
            ours = _host_name(urlsplit(str(settings.public_url or "")).netloc)
            if not (doubted and foreign and (host != ours or not ours)):
                return None
        if not token:
            return None if loopback else HTTPException(403, "set `token` to serve this here")
        if secrets.compare_digest(_offered(headers.get("authorization", "")), token):
            return None
        challenge = {"WWW-Authenticate": 'Basic realm="monitor: the token is the password"'}
        return HTTPException(401, "send the token, as `Authorization: Bearer TOKEN`", challenge)


def _host_name(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


def _offered(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode() if scheme.lower() == "bearer" else b""
