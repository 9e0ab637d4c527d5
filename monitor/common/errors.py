"""The errors that commands print as one line, and helpers that word them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from pydantic import ValidationError

from monitor.common.escaping import one_line
from monitor.common.urls import with_urls_redacted


def presentable(message: str) -> str:
    """The message as one line, with the secrets of any URL in it removed."""
    return one_line(with_urls_redacted(message))


class MonitorError(Exception):
    """An error in the input. Its message names the value, where it came from, and what to do."""

    def __init__(self, message: str) -> None:
        super().__init__(with_urls_redacted(message))


class Unavailable(MonitorError):
    """An error for something that is out of reach for now. The daemon waits for it."""


def describe_invalid(error: ValidationError) -> str:
    """Every complaint on one line, without the values, which may be secrets."""
    complaints = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            complaints.append(f"unknown key {key}")
        else:
            message = problem["msg"].removeprefix("Value error, ")
            complaints.append(f"{key}: {message}" if key else message)
    return "; ".join(dict.fromkeys(complaints))


def some(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@contextmanager
def explained(what_failed: str) -> Iterator[None]:
    """Turns any exception into a `MonitorError`. For users' models, which may raise anything."""
    try:
        yield
    except MonitorError:
        raise
    except Exception as error:
        reason = with_urls_redacted(" ".join(str(error).split()))[:300]
        raise MonitorError(f"{what_failed}: {type(error).__name__}: {reason}") from error


def require_extra(extra: str, *packages: str, needed_by: str = "this model") -> None:
    if not all(map(find_spec, packages)):
        raise MonitorError(
            f"{needed_by} needs the `{extra}` extra: pip install {' '.join(packages)}"
        )
