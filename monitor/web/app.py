"""Builds the web application from its routes."""

from pathlib import Path

from prometheus_client import disable_created_metrics
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from monitor.common.errors import presentable
from monitor.sources.item import printable
from monitor.web.access import Guard, refusal
from monitor.web.api import Api
from monitor.web.ingest import Ingest
from monitor.web.metrics import MEDIA_TYPE, exposition
from monitor.web.report import Served

PAGE = Path(__file__).with_name("page")
PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


def build_app(daemon: Served) -> ASGIApp:
    disable_created_metrics()
    ingest = Ingest(daemon)

    # Not async, so that a long scrape runs on a thread and holds up no post.
    def metrics(request: Request) -> Response:
        return Response(exposition(daemon.report(), ingest.refused), media_type=MEDIA_TYPE)

    async def healthz(request: Request) -> Response:
        return _verdict(["scoring is stuck"] if daemon.report().stuck else [])

    async def readyz(request: Request) -> Response:
        return _verdict(daemon.report().problems)

    public = [Route(f"/{view.__name__}", view) for view in (metrics, healthz, readyz)]
    private = [
        Route("/api/v1/streams/{stream:path}/images", ingest.post, methods=["POST"]),
        *Api(daemon).routes(),
        *(_page_route(file) for file in PAGE.iterdir() if file.suffix in PAGE_TYPES),
    ]
    app = Starlette(routes=public + private, exception_handlers={HTTPException: refusal})
    return Guard(app, daemon, {route.path for route in public})


def _page_route(file: Path) -> Route:
    async def send(request: Request) -> Response:
        return FileResponse(file, headers=PAGE_HEADERS, media_type=PAGE_TYPES[file.suffix])

    return Route("/" + file.name.removesuffix("index.html"), send)


def _verdict(problems: list[str]) -> Response:
    return PlainTextResponse(
        "".join(f"{presentable(printable(each))}\n" for each in problems or ["ok"]),
        503 if problems else 200,
    )
