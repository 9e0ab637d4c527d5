"""Parses times and time zones as people type them. An ambiguous time is an error."""

import math
import re
import time
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from dateutil import parser

from monitor.common.errors import MonitorError
from monitor.config.settings import as_seconds


def parse_range(
    timezone: str | None, since: str | None, until: str | None
) -> tuple[tzinfo | None, float, float]:
    zone = parse_zone(timezone) if timezone else None
    start = parse_time("--since", since, zone) if since else -math.inf
    end = parse_time("--until", until, zone) if until else math.inf
    if start >= end:
        raise MonitorError(f"--since {since} is not before --until {until}, which is not included")
    return zone, start, end


def parse_zone(name: str) -> tzinfo:
    with suppress(ValueError):
        return datetime.strptime(name, "%z").tzinfo or UTC
    spelled = {each.lower(): each for each in available_timezones()}
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        return ZoneInfo(spelled.get(name.lower(), name))
    raise MonitorError(f"{name!r} is not a time zone such as UTC, Europe/Paris or +02:00")


def readings_of(moment: datetime, zone: tzinfo | None) -> tuple[float, ...]:
    """The timestamps that a time can mean: one, two at a clock change, or none with no zone."""
    if moment.tzinfo:
        return (moment.timestamp(),)
    folds = (0, 1) if zone else ()
    return tuple(sorted({moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in folds}))


def parse_time(flag: str, text: str, zone: tzinfo | None) -> float:
    """Parses a date (midnight in `zone`, or else in UTC), a time, or a duration before now."""
    if re.fullmatch(r"[\d.]+ *[a-z]+", text.strip().lower()):
        with suppress(ValueError):
            return time.time() - as_seconds(text)
    moment = _parse(flag, text)
    is_date = ":" not in text and moment.time() == datetime.min.time()
    match readings_of(moment, zone or (UTC if is_date else None)):
        case (only,):
            return only
        case ():
            raise MonitorError(f"{flag} {text} has no time zone; add Z or +02:00, or --timezone")
    raise MonitorError(f"{flag} {text} is at a clock change in {zone}; add its offset, as +02:00")


def _parse(flag: str, text: str) -> datetime:
    def no_abbreviations(name: str | None, offset: int | None) -> int | None:
        # CST is three zones, and dateutil reads UTC+2 as two hours behind.
        if name not in (None, "UTC", "Z", "GMT") or re.search(r"(UTC|GMT) ?[+-]", text):
            raise ValueError(name)
        return offset

    year_first = bool(re.match(r"\s*\d{4}", text))
    try:
        # Parse with both day orders and two defaults: an ambiguous or partial date differs.
        found = {
            parser.parse(
                text,
                default=default,
                dayfirst=day_first and not year_first,
                tzinfos=no_abbreviations,
            )
            for day_first in (False, True)
            for default in map(datetime.fromisoformat, ("0001-01-01", "0004-03-03"))
        }
    except (ValueError, OverflowError) as error:
        raise MonitorError(
            f"{flag} {text!r} is not a time such as 2026-09-01, 2026-09-01T14:00Z or 7d"
        ) from error
    if len(found) > 1 or not re.search(r"\d{4}", text):
        raise MonitorError(f"{flag} {text} could mean more than one day; write it as YYYY-MM-DD")
    return found.pop()
