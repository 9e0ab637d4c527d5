"""Reads a camera with FFmpeg. It sets time limits, so it runs only in a child process."""

import time
from collections.abc import Iterator
from contextlib import suppress

import av
from av.container import InputContainer

from monitor.common.child_program import limit_time
from monitor.sources.archives.video_decoding import (
    DECODER_LIMITS,
    PATIENCE_SECONDS,
    as_image,
    reason_for,
    slot,
)

OPEN_SECONDS, READ_SECONDS = 15, 10
# Over UDP, lost packets smear the picture, and that would read as a drop in accuracy.
RTSP_OPTIONS = {"rtsp_transport": "tcp"}


class NoVideo(Exception):
    """Says why a camera gives no more frames, without its URL."""


def camera_images(url: str, fps: float) -> Iterator[bytes]:
    """Yields the sampled frames as images. It only ever ends by raising `NoVideo`."""
    limit_time(OPEN_SECONDS + PATIENCE_SECONDS)
    try:
        with av.open(
            url,
            options=DECODER_LIMITS,
            container_options=RTSP_OPTIONS if url.lower().startswith("rtsp") else {},
            timeout=(OPEN_SECONDS, READ_SECONDS),
        ) as camera:
            if not camera.streams.video:
                reason = "it sends none"
            elif not camera.streams.video[0].codec_context:
                reason = "its codec is unknown"
            elif (camera.duration or 0) > 0:
                reason = "it is a recording, and would count again each time; use backfill"
            else:
                camera.streams.video[0].codec_context.options = dict(DECODER_LIMITS)
                yield from map(as_image, _sampled(camera, fps))
                reason = "the stream ended"
    except av.FFmpegError as error:
        reason = "it timed out" if isinstance(error, av.ExitError) else reason_for(error)
    except Exception as error:  # Its message may quote the URL, which may hold a password.
        reason = f"the decoder failed with {type(error).__name__}"
    raise NoVideo(reason)


def _sampled(camera: InputContainer, fps: float) -> Iterator[av.VideoFrame]:
    # MJPEG over HTTP has no timestamps, and FFmpeg makes up 25 a second.
    timed = camera.format.name not in ("mpjpeg", "mjpeg")
    last_slot, seen_key_frame = None, False
    for packet in camera.demux(camera.streams.video[0]):
        limit_time(PATIENCE_SECONDS)
        with suppress(av.InvalidDataError):
            for frame in packet.decode():
                # Frames before the first key frame are garbled.
                seen_key_frame |= frame.key_frame
                present = slot((frame.time or 0) if timed else time.monotonic(), fps)
                if seen_key_frame and present != last_slot:
                    last_slot = present
                    yield frame
