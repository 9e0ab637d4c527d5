import math
import time
from datetime import UTC, datetime

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from monitor.backfill.dating import Dating
from monitor.common.errors import MonitorError
from monitor.config.times import parse_time, parse_zone
from monitor.sources.item import Item, SentItem
from tests.helpers import encoded

PARIS = parse_zone("europe/paris")


def utc(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


@pytest.mark.parametrize(
    "text",
    [
        *("2018-09-01", "2018/9/1", "20180901", "1 Sep 2018", "September 1, 2018"),
        *("2018-09-01T00:00Z", "2018-09-01 02:00 +02:00", "2018-09-01 00:00 UTC"),
    ],
)
def test_one_moment_however_it_is_spelled(text):
    assert parse_time("--since", text, None) == utc("2018-09-01T00:00")


def test_a_zone_a_day_that_cannot_be_a_month_and_a_duration():
    assert parse_time("--since", "13.09.2018", PARIS) == utc("2018-09-12T22:00")
    assert parse_time("--since", "2018-09-13 12:00", parse_zone("-03:00")) == utc(
        "2018-09-13T15:00"
    )
    assert parse_time("--since", "7d", None) == pytest.approx(time.time() - 7 * 86400, abs=60)


@pytest.mark.parametrize(
    ("text", "zone", "complaint"),
    [
        ("01-09-2018", None, "more than one day"),
        ("2018-09", None, "more than one day"),
        ("13/09/18", None, "more than one day"),
        ("2018-09-01 12:00", None, "no time zone"),
        ("2018-09-01 12:00 CST", None, "is not a time"),
        ("2018-09-01 12:00 UTC+2", None, "is not a time"),
        ("2018-10-28 02:30", PARIS, "clock change"),
        ("soon", None, "is not a time"),
    ],
)
def test_what_is_ambiguous_is_refused(text, zone, complaint):
    with pytest.raises(MonitorError, match=complaint):
        parse_time("--since", text, zone)


@pytest.mark.parametrize(
    ("pattern", "key"),
    [
        ("%Y/%m/%d/%H%M%S", "/a/2018/09/01/140005.jpg"),
        ("%d-%m-%Y/*_%H.%M.%S", "/01-01-2001/x_01.01.01/01-09-2018/cam7_14.00.05.jpg"),
        ("%Y%m%dT%H%M%S%z", "/a.tar/20180901T120005Z.jpg"),
        ("frame-%s", "/frame-1535803205.jpg"),
        ("%s", "/1535803205000.jpg"),
    ],
)
def test_a_time_in_the_path(pattern, key):
    assert Dating([pattern], PARIS).time_of(Item(key, 0)) == utc("2018-09-01T12:00:05")


def photo(made_at=5, **tags):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in tags.items()})
    return SentItem("a.jpg", made_at, data=encoded(Image.new("RGB", (8, 8)), "JPEG", exif=exif))


def test_exif_with_its_own_offset_a_zone_or_a_fallback():
    taken = {"DateTimeOriginal": "2018:09:01 14:00:05", "SubsecTimeOriginal": "5"}
    wanted = utc("2018-09-01T12:00:05.5")
    assert Dating(["EXIF"], UTC).time_of(photo(**taken, OffsetTimeOriginal="+02:00")) == wanted
    assert Dating(["exif"], PARIS).time_of(photo(**taken)) == wanted
    assert Dating(["exif", "mtime"]).time_of(photo(DateTimeOriginal="0000:00:00 00:00:00")) == 5
    assert Dating(["exif"]).time_of(SentItem("a.jpg", 5, data=b"junk")) == 5
    with pytest.raises(MonitorError, match=r"a\.jpg has no zone"):
        Dating(["exif"]).time_of(photo(**taken))


def test_the_hour_that_repeats_is_told_by_mtime_or_refused():
    taken, second = {"DateTimeOriginal": "2018:10:28 02:30:00"}, utc("2018-10-28T01:30")
    assert Dating(["exif"], PARIS).time_of(photo(second + 3, **taken)) == second
    assert Dating(["exif"], PARIS, since=second + 1).time_of(photo(**taken)) is None
    with pytest.raises(MonitorError, match="clock change"):
        Dating(["exif"], PARIS).time_of(photo(**taken))


@pytest.mark.parametrize(("way", "item"), [("exif", photo()), ("mtime", Item("a.jpg", math.nan))])
def test_no_time_is_an_error_that_names_the_file(way, item):
    with pytest.raises(MonitorError, match=rf"a\.jpg has no time by {way}"):
        Dating([way]).time_of(item)


@pytest.mark.parametrize("pattern", ["ctime", "%H%M", "%Y-%m-%d/%Y", "%Y%m%d%q"])
def test_a_pattern_that_gives_no_day_is_refused(pattern):
    with pytest.raises(MonitorError, match="--time-from"):
        Dating([pattern])
