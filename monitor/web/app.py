"""The routes."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from monitor.settings import Settings
from monitor.sources.item import printable
from monitor.web.access import Guard, refusal
from monitor.web.ingest import Ingest, Targets
from monitor.web.metrics import MonitorCollector
from monitor.web.report import Report


def build_app(settings: Settings, report: Callable[[], Report], targets: Targets) -> ASGIApp:
    registry = CollectorRegistry()
    registry.register(MonitorCollector(report))
    ProcessCollector(registry=registry)

    async def metrics(request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), media_type=media_type)

    async def healthz(request: Request) -> Response:
        return _verdict(["scoring is stuck"] if report().stuck else [])

    async def readyz(request: Request) -> Response:
        return _verdict(report().problems)

    public = [Route(f"/{view.__name__}", view) for view in (metrics, healthz, readyz)]
    private = [
        Route("/api/v1/streams/{stream:path}/images", Ingest(targets).post, methods=["POST"])
    ]
    app = Starlette(routes=public + private, exception_handlers={HTTPException: refusal})
    return Guard(app, settings, {route.path for route in public})


def _verdict(problems: list[str]) -> Response:
    return PlainTextResponse(
        printable("\n".join(problems or ["ok"])) + "\n", 503 if problems else 200
    )
