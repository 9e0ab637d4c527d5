"""Puts class names and figures into the words of summaries and messages."""

from collections.abc import Sequence

MOST_NAMED = 3


def quoted(name: str) -> str:
    """Escapes what cannot be printed, so that a class's name cannot forge a line."""
    return '"' + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name) + '"'


def percent(share: float) -> str:
    """Whole points, and tenths where rounding would hide a rare class or its few misses."""
    return f"{share:.1%}" if 0.0005 < min(share, 1 - share) < 0.02 else f"{share:.0%}"


def first_few(statements: Sequence[str]) -> str:
    """Joins statements on one class each, and only counts those past the first few."""
    more = len(statements) - MOST_NAMED
    rest = [f"and {more} more {'class' if more == 1 else 'classes'}"] if more > 0 else []
    return "; ".join([*statements[:MOST_NAMED], *rest])
