"""Thumbnails of what the model saw. One is made of every image, so it has to be cheap."""

import io
import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MAX_SIDE, MAX_RAW_SIDE = 128, 48
RAW = b"P6 "


def shrink(pixels: NDArray[np.uint8]) -> bytes:
    if (side := len(pixels)) <= MAX_RAW_SIDE:
        return b"%b%d %d 255\n%b" % (RAW, side, side, pixels.tobytes())
    return _encoded(Image.fromarray(pixels).reduce(math.ceil(side / MAX_SIDE)), "JPEG")


def for_browsers(thumbnail: bytes) -> bytes:
    raw = thumbnail.startswith(RAW)
    return _encoded(Image.open(io.BytesIO(thumbnail)), "PNG") if raw else thumbnail


def _encoded(image: Image.Image, format: str) -> bytes:
    file = io.BytesIO()
    image.save(file, format)
    return file.getvalue()
