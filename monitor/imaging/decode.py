"""Decodes an image's bytes into model-sized pixels, under one policy for every format."""

import io
import struct
import warnings
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from monitor.imaging.preprocessing import Preprocessing
from monitor.sources.item import UnreadableImage

MAX_PIXELS = 120_000_000
BACKGROUND = "white"
# Pillow would try every plugin, and some of them (EPS) start other programs.
FORMATS = ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000"]
HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")

if find_spec("pillow_heif"):
    import pillow_heif

    pillow_heif.register_heif_opener()
    FORMATS.append("HEIF")

# MAX_PIXELS is the limit; Pillow's own warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(data: bytes, preprocessing: Preprocessing) -> bytes:
    """Return the resized image as RGB bytes, row by row. Raises `UnreadableImage`."""
    return decode_opened(open_image(data), preprocessing)


def decode_opened(image: Image.Image, preprocessing: Preprocessing) -> bytes:
    if preprocessing.reduced_decoding:
        sides = preprocessing.resize or preprocessing.size
        side = sides if isinstance(sides, int) else max(sides)
        image.draft(None, (side, side))
    return render(image, preprocessing)


def render(image: Image.Image, preprocessing: Preprocessing) -> bytes:
    """Do as `decode` does, for a picture that is already open. That picture is not changed."""
    try:
        image.load()
        if preprocessing.exif_orientation and (image.info or image.format == "TIFF"):
            # Broken EXIF says nothing of the pixels, and viewers show such a file as it is.
            with suppress(SyntaxError, struct.error):
                if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                    image = ImageOps.exif_transpose(image)
        return preprocessing.fit(_to_rgb(image)).tobytes()
    except Exception as error:  # Damaged data makes Pillow's plugins raise almost anything.
        raise UnreadableImage(f"damaged or cut short: {error}") from error


def open_image(data: bytes) -> Image.Image:
    """Read the header only."""
    if not data:
        raise UnreadableImage("the file is empty")
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError as error:
        if "HEIF" not in FORMATS and data.startswith(HEIC_BRANDS, 4):
            raise UnreadableImage("HEIC needs the `heic` extra: pip install pillow-heif") from error
        raise UnreadableImage("not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"over the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:
        raise UnreadableImage(f"damaged or cut short: {error}") from error
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(f"over the limit of {MAX_PIXELS:,} pixels")
    return image


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips 16-bit grey to white, and float grey to black.
        levels = np.asarray(image, dtype=np.float32)
        white = 65535 if image.mode != "F" else 1 if levels.max() <= 1 else 255
        levels = np.where(levels == image.info.get("transparency"), white, levels)
        image = Image.fromarray((levels * 255 / white).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
