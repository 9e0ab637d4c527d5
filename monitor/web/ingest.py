"""The route that takes images posted to a stream."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator
from datetime import datetime

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from monitor.common.errors import some
from monitor.sources.item import printable
from monitor.sources.live.http import HttpSource, SpoolFull
from monitor.web.report import Served
from monitor.web.uploads import CrowdedOut, Uploads
from storage.database import StorageError
from storage.records import Spooled

MAX_REQUEST_BYTES, MAX_IMAGES, MAX_ID_LENGTH = 128 * 2**20, 1000, 1000
UPLOAD_BYTES, UPLOAD_SECONDS = 8 * MAX_REQUEST_BYTES, 120
"""The memory that all uploads share, and the time that each has."""
STORED_AT_ONCE, PARSED_BYTES = 8, 2**16
LATER, HANG_UP = {"Retry-After": "5"}, {"Connection": "close"}


class Ingest:
    """Reads and checks posted images, and hands them to their stream's spool."""

    def __init__(self, daemon: Served) -> None:
        self._daemon = daemon
        self._uploads = Uploads(UPLOAD_BYTES, UPLOAD_SECONDS)
        # Only whole bodies take a turn, so no sender can keep one.
        self._turns = asyncio.Semaphore(STORED_AT_ONCE)
        self.refused = dict.fromkeys(("spool_full", "unavailable", "busy", "unfinished"), 0)
        """The posts that were turned away, by reason. Bad requests are not among them."""

    async def post(self, request: Request) -> Response:
        self._source(request)
        made_at = _time(request.query_params.get("time"))
        _check_size(int(request.headers.get("content-length", 0)))
        _check_type(request)
        try:
            async with self._uploads.receive(_chunks(request)) as body, self._turns:
                named = await _read_images(request, body)
                images = [Spooled(_checked_id(key), made_at, data) for key, data in named]
                # Looked up again, since a reload may have come during the upload.
                accepted = await run_in_threadpool(self._source(request).accept, images)
        except (TimeoutError, ClientDisconnect) as error:
            self.refused["unfinished"] += 1
            raise HTTPException(408, "the upload did not finish", HANG_UP) from error
        except CrowdedOut as error:
            raise self._later("busy", 503, "too much is being uploaded at once") from error
        except SpoolFull as error:
            raise self._later("spool_full", 429, "the spool is full: scoring is behind") from error
        except (StorageError, OSError) as error:  # Large parts wait in temporary files.
            raise self._later("unavailable", 503, printable(str(error))) from error
        ids = [image.key for image in images]
        return JSONResponse(
            {"accepted": accepted, "repeated": len(ids) - accepted, "ids": ids}, 202
        )

    def _later(self, reason: str, status: int, why: str) -> HTTPException:
        self.refused[reason] += 1
        return HTTPException(status, why, LATER)

    def _source(self, request: Request) -> HttpSource:
        if (targets := self._daemon.posted_to) is None:
            raise self._later("unavailable", 503, "monitor is starting, reloading or stopping")
        stream, model = request.path_params["stream"], request.query_params.get("model")
        matches = [names for names in targets if names[1] == stream and model in (None, names[0])]
        if not matches:
            choices = some(["/".join(names) for names in targets]) or "none"
            raise HTTPException(404, f"no such stream has `http` set; those that do: {choices}")
        if len(matches) > 1:
            raise HTTPException(400, f"add ?model= one of {some([each for each, _ in matches])}")
        return targets[matches[0]]


def _check_type(request: Request) -> None:
    kind = request.headers.get("content-type", "").lower()
    if "json" in kind or request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "send an image file's own bytes, or multipart/form-data of them")


async def _read_images(request: Request, body: bytearray) -> list[tuple[str, bytes]]:
    given = request.query_params.get("id") or request.headers.get("idempotency-key")
    if not request.headers.get("content-type", "").lower().startswith("multipart/"):
        if not body:
            raise HTTPException(400, "the body is empty; send the image in it")
        data = bytes(body)
        body.clear()
        return [(given or str(uuid.uuid4()), data)]
    try:
        form = await MultiPartParser(request.headers, _drained(body), max_files=MAX_IMAGES).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"bad multipart body: {error}") from error
    try:
        parts = [part for _, part in form.multi_items()]
        files = [part for part in parts if isinstance(part, UploadFile)]
        if not files or len(files) < len(parts):
            raise HTTPException(400, "each part must be a file, as from curl -F image=@FILE")
        prefix = f"{given}/" if given else ""
        return [(f"{prefix}{each.filename or uuid.uuid4()}", await each.read()) for each in files]
    finally:
        await form.close()


async def _drained(body: bytearray) -> AsyncGenerator[bytes, None]:
    """Hands the body over in pieces, so that it is not held twice and other requests go on."""
    while body:
        yield bytes(body[:PARSED_BYTES])
        del body[:PARSED_BYTES]
        await asyncio.sleep(0)


async def _chunks(request: Request) -> AsyncGenerator[bytes, None]:
    size = 0
    async for chunk in request.stream():
        _check_size(size := size + len(chunk))
        yield chunk


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise HTTPException(413, f"a request holds at most {MAX_REQUEST_BYTES:,} bytes")


def _checked_id(key: str) -> str:
    if len(key) > MAX_ID_LENGTH:
        raise HTTPException(400, f"an id has at most {MAX_ID_LENGTH} characters")
    return printable(key)


def _time(text: str | None) -> float:
    if text is None:
        return time.time()
    try:
        if text.replace(".", "", 1).isdecimal():
            seconds = float(text)
        else:
            # An unescaped `+` in a query arrives as a space.
            moment = datetime.fromisoformat(text[:11] + text[11:].replace(" ", "+"))
            seconds = moment.timestamp() if moment.tzinfo else -1
    except ValueError:
        seconds = -1
    if not 0 <= seconds < time.time() + 86400:
        raise HTTPException(400, "time is seconds since 1970, or as in 2026-09-01T12:00:00Z")
    return min(seconds, time.time())
