"""The error that the command prints as one line."""

from pydantic import ValidationError


class MonitorError(Exception):
    """Bad input. The message names the value, where it came from, and what to do."""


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
