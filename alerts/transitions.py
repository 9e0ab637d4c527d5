"""The alert state machine. Pure: the caller stores the states and sends the changes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from alerts.rules import Level, Observation, Rule, Verdict
from storage.records import AlertState

States = Mapping[str, AlertState]
TURNED_OFF = "the rule was turned off"
"""The summary of an alert that resolves because its rule left the config."""
NOT_WATCHED = "the stream was renamed or removed, and is no longer watched; it has not recovered"


@dataclass(frozen=True)
class Policy:
    """A stream's alert rules, and the state machine that turns their verdicts into states."""

    rules: Sequence[Rule]
    for_windows: int
    """Breaches in a row that fire a rule."""

    def advance(self, states: States, seen: Observation, now: float) -> dict[str, AlertState]:
        """The states after this observation. For a window, `now` is its first image's time."""
        advanced = {}
        for rule in self.rules:
            state = states.get(rule.name) or AlertState()
            remembers = state.memory != seen.memory
            verdict = rule.judge(replace(seen, memory=state.memory) if remembers else seen)
            advanced[rule.name] = self._step(state, verdict, now) if verdict else state
        for name, state in states.items():
            if name not in advanced and state.announced:
                advanced[name] = replace(state, firing=False, summary=TURNED_OFF)
        return advanced

    def _step(self, state: AlertState, verdict: Verdict, now: float) -> AlertState:
        begun = state.breaches or state.memory
        since = state.since if begun or not verdict.memory else now
        state = replace(state, memory=verdict.memory, since=since)
        if state.firing and verdict.level in (Level.BORDERLINE, Level.DOUBTED):
            return state
        if verdict.level in (Level.CLEAR, Level.BORDERLINE):
            # `since` stays, so that the message that resolves an alert can say when it began.
            return replace(state, firing=False, breaches=0, summary=verdict.summary)
        most = self.for_windows - 1 if verdict.level is Level.DOUBTED else self.for_windows
        breaches = min(state.breaches + 1, most)
        certain = state.firing or verdict.level is Level.CERTAIN
        return replace(
            state,
            firing=certain or breaches == self.for_windows,
            since=state.since if begun else now - verdict.lasted,
            breaches=self.for_windows if certain else breaches,
            summary=verdict.summary,
        )


def without_runs(states: States) -> dict[str, AlertState]:
    """Forgets the evidence that has fired nothing yet. What fires must still be seen to recover."""
    return {
        rule: state if state.firing else replace(state, breaches=0, memory=0)
        for rule, state in states.items()
    }


def announce(
    states: States, only: Collection[str] | None = None
) -> tuple[dict[str, AlertState], list[str]]:
    """Returns the states marked as announced, and the rules whose change must be sent."""
    changed = [
        rule
        for rule, state in states.items()
        if state.firing != state.announced and (only is None or rule in only)
    ]
    told = {rule: replace(states[rule], announced=states[rule].firing) for rule in changed}
    return {**states, **told}, changed
