"""The JSON API behind the status page. Times are seconds since the epoch."""

import math
import time
from collections.abc import Callable, Container
from dataclasses import asdict
from functools import partial
from typing import Any, cast, get_args

from sqlalchemy import Connection
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from alerts.channels.log import LogChannel
from alerts.rules import severity_of
from monitor.common.errors import presentable
from monitor.reporting.explanation import explain
from monitor.reporting.snapshot import take_snapshot
from monitor.sources.item import printable
from monitor.web import bodies
from monitor.web.report import Served
from storage import alerting, browsing, cells, history, labels
from storage.database import StorageError
from storage.records import NO_CLASS_NAME, Stream

View = Callable[[Connection, Request], object]
MAX_ROWS, MAX_OFFSET, MAX_ID = 2000, 2**31 - 1, 2**63 - 1


class Api:
    """The read-only routes under /api/v1, each answered from one database snapshot."""

    def __init__(self, daemon: Served) -> None:
        self._daemon = daemon

    def routes(self) -> list[Route]:
        views: dict[str, View] = {
            "histories": self._histories,
            "histories/{id:int}/series": _series,
            "histories/{id:int}/windows": _windows,
            "histories/{id:int}/alerts": _alerts,
            "histories/{id:int}/latest": _latest,
            "histories/{id:int}/labels": _labels,
            "windows/{id:int}": _window,
            "windows/{id:int}/images": _cell_images,
        }
        return [
            Route(f"/api/v1/{path}", partial(self._answer, view)) for path, view in views.items()
        ]

    def _answer(self, view: View, request: Request) -> Response:
        if not (database := self._daemon.database):
            raise HTTPException(503, "monitor is starting, reloading or stopping")
        try:
            with database.reading() as connection:
                return JSONResponse(
                    view(connection, request), headers={"Cache-Control": "no-store"}
                )
        except StorageError as error:
            raise HTTPException(503, printable(str(error))) from error

    def _histories(self, connection: Connection, request: Request) -> object:
        report, label_results = self._daemon.report(), labels.results(connection)
        running = {each.snapshot.stream.id: each for each in report.streams}

        def describe(stream: Stream) -> dict[str, Any]:
            own = running.get(stream.id)
            snapshot = own.snapshot if own else take_snapshot(connection, stream)
            latest, labelled = snapshot.last_estimate, label_results.get(stream.id)
            return asdict(stream) | {
                "origin": stream.origin,
                "running": own is not None,
                "problem": _shown(own.problem) if own and own.problem else None,
                "backlog": own.backlog if own else None,
                "first_window_at": browsing.first_time(connection, stream.id),
                "latest": bodies.latest_window(latest) if latest else None,
                "firing": [
                    {
                        "rule": rule,
                        "severity": severity_of(rule),
                        "since": state.since,
                        "summary": state.summary,
                    }
                    for rule, state in snapshot.alerts.items()
                    if state.announced
                ],
                "labels": bodies.brief_labels(labelled) if labelled else None,
            }

        return {
            "now": time.time(),
            "problems": list(map(_shown, report.problems)),
            "histories": list(map(describe, history.list_streams(connection))),
        }


def _shown(problem: str) -> str:
    return presentable(printable(problem))


def _series(connection: Connection, request: Request) -> object:
    stream = _stream(connection, request)
    first = browsing.first_time(connection, stream.id) or 0
    span = (_number(request, "since", first), _number(request, "until", time.time()))
    return browsing.series(connection, stream.id, span, _count(request, "points", 400))


def _windows(connection: Connection, request: Request) -> object:
    span = (_number(request, "since", -math.inf), _number(request, "until", math.inf))
    if (order := request.query_params.get("order", "newest")) not in get_args(browsing.Order):
        raise HTTPException(400, "order is newest, lowest or unknown")
    stream, most = _stream(connection, request), _count(request, "limit", 100)
    found = browsing.between(connection, stream.id, span, most, cast(browsing.Order, order))
    return [{"id": each.id, **bodies.brief_window(each.result)} for each in found]


def _alerts(connection: Connection, request: Request) -> object:
    stream = _stream(connection, request)
    return alerting.past_messages(
        connection, stream, LogChannel.name, _count(request, "limit", 200)
    )


def _latest(connection: Connection, request: Request) -> object:
    window = browsing.latest(connection, _stream(connection, request), with_estimate=True)
    return bodies.whole_window(window) if window else None


def _labels(connection: Connection, request: Request) -> object:
    result = labels.results(connection).get(_stream(connection, request).id)
    return vars(result) if result else None


def _window(connection: Connection, request: Request) -> object:
    window = _stored_window(connection, request)
    given = labels.of_window(connection, window.id)
    return bodies.whole_window(window) | {
        "explanation": asdict(explain(connection, window)),
        "labelled": len(given),
        "labelled_right": sum(each.label == each.predicted for each in given),
        "errors": browsing.errors_of(connection, window.id, 20),
        "likely_wrong": bodies.images(browsing.thumbnails_of(connection, window.id), given),
    }


def _cell_images(connection: Connection, request: Request) -> object:
    window = _stored_window(connection, request)
    if not window.result.confusion:
        raise HTTPException(404, f"window {window.id} has no confusion matrix")
    names = window.result.classes
    true = _class(request, "true", {*names, NO_CLASS_NAME})
    cell = cells.Cell(window.id, true, _class(request, "predicted", names))
    offset, most = _count(request, "offset", 0, 0, MAX_OFFSET), _count(request, "limit", 100)
    page = cells.page_of(connection, cell, offset, most)
    given = labels.of_window(connection, window.id)
    return page._asdict() | {"images": bodies.images(page.images, given)}


def _stored_window(connection: Connection, request: Request) -> browsing.StoredWindow:
    number = request.path_params["id"]
    if not (window := browsing.window(connection, min(number, MAX_ID))):
        raise HTTPException(404, f"there is no window {number}")
    return window


def _class(request: Request, name: str, classes: Container[str]) -> str:
    if (text := request.query_params.get(name)) is None or text not in classes:
        raise HTTPException(400, f"{name} is the name of one of the window's classes")
    return text


def _stream(connection: Connection, request: Request) -> Stream:
    number = request.path_params["id"]
    if not (stream := history.find_stream(connection, min(number, MAX_ID))):
        raise HTTPException(404, f"there is no history {number}")
    return stream


def _number(request: Request, name: str, default: float) -> float:
    if (text := request.query_params.get(name)) is None:
        return default
    try:
        if abs(number := float(text)) < 1e12:
            return number
    except ValueError:
        pass
    raise HTTPException(400, f"{name} is a number; times are seconds since 1970")


def _count(request: Request, name: str, default: int, least: int = 1, most: int = MAX_ROWS) -> int:
    if not least <= (count := _number(request, name, default)) <= most:
        raise HTTPException(400, f"{name} is from {least} to {most}")
    return int(count)
