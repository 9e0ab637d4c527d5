"""Says in words how a window's class mix has changed, and whether that explains a drop."""

from alerts.rules import shortfall_to_fire
from alerts.shares import angle, errors_apart
from alerts.wording import percent, quoted
from storage.records import HEALTHY_MARGIN, WindowResult, is_frozen, known_estimate

LARGE_MOVE = 0.3
"""As an angle: from 1% to 6%, from 10% to 21%, or from 50% to 65%."""
HARDER_MIX = 0.01
"""The least loss of accuracy for which a class mix is called harder."""


def moved_answers(window: WindowResult) -> str | None:
    """Names the predicted class whose share has moved most, if any has moved a lot."""
    moves = [
        (name, usual, figures["share"])
        for name, figures in window.classes.items()
        if (usual := figures.get("usual_share")) is not None
        and abs(angle(figures["share"]) - angle(usual)) >= LARGE_MOVE
        and errors_apart(figures["share"], usual, window) >= shortfall_to_fire(len(window.classes))
    ]
    if not moves or is_frozen(window):
        return None
    # Of two classes that trade places, this picks the rarer: the rejects, and not the good parts.
    name, usual, share = max(moves, key=lambda x: (x[2] - x[1]) ** 2 / (x[1] + 1 / window.images))
    moved = f"{'rose' if share > usual else 'fell'} from {percent(usual)} to {percent(share)}"
    return f"answers of {quoted(name)} {moved} of images"


def mix_or_model(window: WindowResult) -> str | None:
    """Says how much of a drop under the reference is due to a harder class mix."""
    estimate, usual, at_mix = (
        known_estimate(window),
        window.reference_accuracy,
        window.reference_at_mix,
    )
    if estimate is None or at_mix is None:
        return None
    unchanged = f"a model as good as before would get {at_mix:.1%} on it"
    worse = estimate < min(usual, at_mix) - HEALTHY_MARGIN
    if usual - at_mix < HARDER_MIX:
        return f"no harder than usual, so the model has got worse; {unchanged}" if worse else None
    if worse:
        return f"harder than usual, and the model has got worse too; {unchanged}"
    if window.images_changed:
        return (
            f"seems harder than usual, but in changed images a fault can pass for that; {unchanged}"
        )
    return f"harder than usual, which explains the drop; {unchanged}"
