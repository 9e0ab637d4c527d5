import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from monitor.imaging.decode import decode
from monitor.imaging.loading import load_batches
from monitor.imaging.preprocessing import Preprocessing
from monitor.sources.files import list_images
from monitor.sources.item import MAX_IMAGE_BYTES, UnreadableImage
from tests.helpers import encoded

SIZE = Preprocessing(size=32)


@pytest.fixture
def picture():
    down, across = np.mgrid[:64, :64] * 4
    return Image.fromarray(np.stack([down, across, 252 - down], -1).astype(np.uint8))


def pixels(data, preprocessing=SIZE):
    return np.frombuffer(decode(data, preprocessing), np.uint8).reshape(32, 32, 3).astype(int)


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("RGB", "JPEG", {"progressive": True}),
        ("CMYK", "JPEG", {}),
        ("RGBA", "PNG", {}),
        ("P", "PNG", {}),
        ("P", "GIF", {}),
        *(("RGB", name, {}) for name in ("BMP", "TIFF", "WEBP", "AVIF", "HEIF", "PPM", "JPEG2000")),
    ],
)
def test_every_format_gives_the_same_picture(picture, mode, format, options):
    other = pixels(encoded(picture.convert(mode), format, **options))
    assert np.abs(other - pixels(encoded(picture))).mean() < 4


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey_equals_its_8_bit_twin(picture, format):
    grey = picture.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert decode(encoded(deep, format), SIZE) == decode(encoded(grey), SIZE)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "stored_as"),
    list(
        enumerate(
            [
                "FLIP_LEFT_RIGHT",
                "ROTATE_180",
                "FLIP_TOP_BOTTOM",
                "TRANSPOSE",
                "ROTATE_90",
                "TRANSVERSE",
                "ROTATE_270",
            ],
            2,
        )
    ),
)
def test_exif_orientation_is_applied(picture, orientation, stored_as, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(picture.transpose(Image.Transpose[stored_as]), format, exif=exif)
    assert np.abs(pixels(data) - pixels(encoded(picture))).mean() < 4


def test_exif_orientation_can_be_ignored(picture):
    exif = Image.Exif()
    exif[0x0112] = 3
    as_stored = Preprocessing(size=32, exif_orientation=False)
    assert decode(encoded(picture, exif=exif), as_stored) == decode(encoded(picture), SIZE)


def test_a_picture_with_broken_exif_is_still_read(picture):
    data = encoded(picture, exif=b"Exif\0\0nonsense")
    assert decode(data, SIZE) == decode(encoded(picture), SIZE)


def test_transparent_pixels_are_white():
    assert pixels(encoded(Image.new("RGBA", (8, 8), (9, 9, 9, 0)))).min() == 255


def test_an_animation_gives_its_first_frame():
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    assert pixels(encoded(red, "GIF", save_all=True, append_images=[blue]))[0, 0].tolist() == [
        255,
        0,
        0,
    ]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF"])
def test_half_a_file_is_never_padded(picture, format):
    data = encoded(picture, format)
    with pytest.raises(UnreadableImage):
        decode(data[: len(data) * 2 // 3], SIZE)


def test_the_transparent_level_of_16_bit_grey_is_the_background():
    deep = Image.fromarray(np.full((20, 20), 300, np.uint16))
    assert set(decode(encoded(deep, transparency=300), SIZE)) == {255}


@pytest.mark.parametrize(("data", "reason"), [(b"", "empty"), (b"%!PS-Adobe-3.0", "not an image")])
def test_what_is_no_image_says_so(data, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(data, SIZE)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 14_000])
def test_a_huge_image_is_refused_from_its_header(picture, side):
    data = io.BytesIO(encoded(picture))
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    data.seek(12)
    data.write(header + struct.pack(">I", zlib.crc32(header)))
    with pytest.raises(UnreadableImage, match="120,000,000 pixels"):
        decode(data.getvalue(), SIZE)


def test_heic_without_its_extra_names_the_extra(picture, monkeypatch):
    monkeypatch.setattr("monitor.imaging.decode.FORMATS", ["JPEG", "PNG", "AVIF"])
    with pytest.raises(UnreadableImage, match="`heic` extra"):
        decode(encoded(picture, "HEIF"), SIZE)


def test_files_that_vanish_or_are_too_large_are_reported_in_place(picture, tmp_path):
    for name in "acd":
        picture.save(tmp_path / f"{name}.png")
    with (tmp_path / "b.png").open("wb") as sparse:
        sparse.truncate(MAX_IMAGE_BYTES + 1)
    items = list_images([tmp_path])
    (tmp_path / "c.png").unlink()
    (batch,) = load_batches(items, SIZE, 10)
    first, large, gone, last = (reading.error for reading in batch.readings)
    assert (first, last, len(batch.pixels)) == (None, None, 2)
    assert "over the limit" in large
    assert "vanished" in gone
