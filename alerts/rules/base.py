"""What every rule takes and gives: an observation, and a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Protocol

from storage.records import WindowResult

MIN_TO_BE_SURE = 30
"""Independent images needed to fire at once: a few repeated frames can miss their interval."""
Z_90 = 1.645


class Level(Enum):
    """How strongly one observation says that a rule should fire."""

    CLEAR = auto()
    BORDERLINE = auto()
    """Not enough to fire, and not enough to resolve."""
    DOUBTED = auto()
    """Counts towards a run of breaches, and cannot complete it."""
    BREACH = auto()
    """Fires when it lasts."""
    CERTAIN = auto()
    """Fires at once."""


@dataclass(frozen=True)
class Verdict:
    """A rule's judgement of one observation, with a summary for people."""

    level: Level
    summary: str
    memory: float = 0
    """A number that the rule gets back as the next observation's `memory`."""
    lasted: float = 0
    """Seconds for which the condition has already held."""
    classes: Sequence[str] = ()
    """The classes that are in breach, worst first."""


@dataclass(frozen=True)
class Observation:
    """The facts about a stream that a rule judges at one moment."""

    window: WindowResult | None
    """The window that has just closed, or None when only time has passed."""
    seconds_without_estimate: float = 0
    backlog: tuple[int, int, int] | None = None
    """Images unread at the start of the rule's period, half way, and now."""
    memory: float = 0


class Rule(Protocol):
    """The interface of an alert rule: a name, and a judgement of each observation."""

    name: ClassVar[str]

    def judge(self, seen: Observation) -> Verdict | None:
        """None when the observation says nothing either way."""
