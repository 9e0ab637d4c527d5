"""Production's class mix, as the user gives it with `--mix`."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from monitor.common.errors import MonitorError, some
from monitor.datasets.class_names import match_names

ENTRY = re.compile(r"\s*(.+?)\s*[=:]\s*(\d*[.,]?\d+)\s*(%?)\s*(?:[,;]|$|(?<=\s))")
ROUNDING = 0.02
"""Shares that are given for every class may miss a total of 1 by this much."""


def parse_mix(text: str) -> dict[str, float]:
    """Reads `defective=0.05` or `good=95%,defective=5%`."""
    shares, at = dict[str, float](), 0
    while at < len(text) or not shares:
        if not (found := ENTRY.match(text, at)):
            raise MonitorError(f"--mix {text!r} is not like defective=0.05 or good=95%,bad=5%")
        if found[1] in shares:
            raise MonitorError(f"--mix names {found[1]!r} twice")
        shares[found[1]] = float(found[2].replace(",", ".")) / (100 if found[3] else 1)
        at = found.end()
    return shares


def whole_mix(given: Mapping[str, float], classes: Sequence[str], labels: ArrayLike) -> list[float]:
    """Returns every class's share. Those not given divide the rest as the labels do."""
    positions = match_names(given, classes)
    if unknown := [name for name in given if name not in positions]:
        raise MonitorError(f"--mix names {some(unknown)}, but the classes are {some(classes)}")
    if len(set(positions.values())) < len(given):
        raise MonitorError(f"--mix names a class twice among {some(list(given))}")
    if not all(0 <= share <= 1 for share in given.values()):
        raise MonitorError("--mix takes shares from 0 to 1, or percentages such as 5%")
    mix, others = np.zeros(len(classes)), np.bincount(np.asarray(labels), minlength=len(classes))
    for name, share in given.items():
        mix[positions[name]], others[positions[name]] = share, 0
    if mix.sum() > 1 + ROUNDING or (mix.sum() < 1 - ROUNDING and not others.any()):
        raise MonitorError(f"the shares in --mix add up to {mix.sum():.0%}, not 100%")
    mix += max(1 - mix.sum(), 0) * others / max(others.sum(), 1)
    return [float(share) for share in mix / mix.sum()]
