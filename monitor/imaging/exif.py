"""Reads the time at which a picture was taken from its EXIF tags."""

import re
from contextlib import suppress
from datetime import datetime

from PIL.ExifTags import IFD, Base

from monitor.imaging.decode import open_image
from monitor.sources.item import UnreadableImage

EXIF_TIMES = (
    (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    (Base.DateTime, Base.SubsecTime, Base.OffsetTime),
)


def exif_time(data: bytes) -> datetime | None:
    image = open_image(data)
    try:
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(IFD.Exif)}
    except Exception as error:  # Damaged data makes Pillow's plugins raise almost anything.
        raise UnreadableImage(error) from error
    for names in EXIF_TIMES:
        moment, fraction, offset = (str(tags.get(name, "")).strip("\0 :") for name in names)
        day = re.sub(r"[:/]", "-", moment[:10])
        with suppress(ValueError):
            fraction = f".{fraction}" if fraction.isdecimal() else ""
            return datetime.fromisoformat(f"{day}{moment[10:]}{fraction}{offset}")
    return None
