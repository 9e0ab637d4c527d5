"""What a backfilled history says: when accuracy dropped, and which alerts would have fired."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from alerts.rules import NoData, Observation
from alerts.transitions import Policy, States
from alerts.wording import first_few, quoted
from monitor.reporting.tables import counted, percent, table
from storage.records import WindowResult, iso_time, known_estimate, why_unknown

MAX_SHOWN = 30


@dataclass
class Episode:
    """A stretch of time in which one rule would have fired."""

    rule: str
    began: float
    fired: float
    ended: float | None = None
    lowest: float | None = None
    classes: Sequence[str] = ()
    """Those that fired a rule by class, worst first."""


@dataclass
class Summary:
    """The overview that `monitor backfill` prints for one history."""

    windows: int = 0
    unknown: int = 0
    """Windows that are out of range or frozen. They are in no figure of accuracy."""
    first: WindowResult | None = None
    last: WindowResult | None = None
    lowest: WindowResult | None = None
    estimated_images: int = 0
    estimated_right: float = 0
    episodes: list[Episode] = field(default_factory=list)

    def __str__(self) -> str:
        if not (self.first and self.last and (self.lowest or self.unknown)):
            return "No window has enough images for an estimate."
        mean = percent(self.estimated_right / self.estimated_images) if self.lowest else "unknown"
        lines = [
            f"{counted(self.windows, 'window')} from {iso_time(self.first.first_image_at)} to "
            f"{iso_time(self.last.last_image_at)}: accuracy {mean}, against a reference of "
            f"{self.last.reference_accuracy:.1%}",
        ]
        if self.lowest:
            lines.append(
                f"Lowest: {percent(self.lowest.estimated_accuracy)}, from "
                f"{iso_time(self.lowest.first_image_at)} to {iso_time(self.lowest.last_image_at)}"
            )
        if self.unknown:
            lines.append(f"Left out as out of range or frozen: {self.unknown} of those windows")
        if not self.episodes:
            return "\n".join([*lines, "No alert would have fired."])
        rows = [
            (
                *(each.rule, iso_time(each.began), iso_time(each.fired)),
                "still firing" if each.ended is None else iso_time(each.ended),
                percent(each.lowest),
                first_few([quoted(name) for name in each.classes]),
            )
            for each in self.episodes[:MAX_SHOWN]
        ]
        lines += ["Alerts that would have fired:", ""]
        headers = ("rule", "began", "fired", "resolved", "lowest estimate", "classes")
        shown = slice(None if any(row[-1] for row in rows) else -1)
        lines.append(table(headers[shown], [row[shown] for row in rows]))
        if len(self.episodes) > MAX_SHOWN:
            lines.append(f"and {len(self.episodes) - MAX_SHOWN} more; narrow it with --since")
        return "\n".join(lines)


def summarise(windows: Iterable[WindowResult], policy: Policy) -> Summary:
    """Replays the rules over windows that are in time order, on the images' own clock."""
    replay = _Replay(policy)
    summary = Summary(episodes=replay.episodes)
    estimated_at = None
    patience = next((rule.seconds for rule in policy.rules if isinstance(rule, NoData)), math.inf)
    for window in windows:
        summary.windows += 1
        summary.first, summary.last = summary.first or window, window
        estimated_at = window.first_image_at if estimated_at is None else estimated_at
        # A live window would have timed out, so only the gap before this one is a silence.
        silence = window.first_image_at - estimated_at
        if silence >= patience:
            replay.see(Observation(None, silence), window.first_image_at, estimated_at + patience)
        replay.see(Observation(window), window.first_image_at, window.last_image_at)
        if window.estimated_accuracy is not None:
            estimated_at = window.last_image_at
        if why_unknown(window):
            summary.unknown += 1
        elif (estimate := window.estimated_accuracy) is not None:
            summary.estimated_images += window.images
            summary.estimated_right += estimate * window.images
            if not summary.lowest or estimate < (summary.lowest.estimated_accuracy or 0):
                summary.lowest = window
    return summary


class _Replay:
    def __init__(self, policy: Policy) -> None:
        self.episodes: list[Episode] = []
        self._policy = policy
        self._states: States = {}
        self._open: dict[str, Episode] = {}

    def see(self, seen: Observation, start: float, end: float) -> None:
        """Applies one observation. `end` is when a live daemon would have made it."""
        self._states = self._policy.advance(self._states, seen, start)
        estimate = known_estimate(seen.window) if seen.window else None
        for rule, state in self._states.items():
            if state.firing and rule not in self._open:
                began = start if state.since is None else state.since
                self._open[rule] = Episode(rule, began, end, classes=self._in_breach(rule, seen))
                self.episodes.append(self._open[rule])
            elif not state.firing and rule in self._open:
                self._open.pop(rule).ended = end
        for episode in self._open.values() if estimate is not None else ():
            episode.lowest = min(each for each in (episode.lowest, estimate) if each is not None)

    def _in_breach(self, name: str, seen: Observation) -> Sequence[str]:
        verdict = next(rule for rule in self._policy.rules if rule.name == name).judge(seen)
        return verdict.classes if verdict else ()
