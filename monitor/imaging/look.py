"""A few plain measures of how images look, to say in words what has changed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Look = tuple[float, ...]
MEASURES = ("brightness", "contrast", "colour", "sharpness", "noise")
"""The fields of a `Look`, in grey levels. Sharpness is edge slope for each unit of contrast."""
DETAIL_SIDE = 96
"""Fine detail is measured on a patch of this size in the middle."""
NORMAL_MAD = 0.6745

# For each measure: the word for less, the word for more, and the ratio and the difference that a
# change must both exceed to be reported.
WORDS = {
    "brightness": ("darker", "brighter", 1.25, 5),
    "contrast": ("flatter", "harsher", 1.35, 5),
    "colour": ("less colourful", "more colourful", 2, 3),
    "sharpness": ("blurrier", None, 1.2, 0),
    "noise": (None, "noisier", 1.5, 1.5),
}


def looks_of(pixels: NDArray[np.uint8]) -> list[Look]:
    """Return the `MEASURES` of each image in `pixels`, which is (n, size, size, 3)."""
    count, size = pixels.shape[:2]
    if not count:
        return []
    step, start = -(-size // 16), max(0, size - DETAIL_SIDE) // 2
    red, green, blue = np.moveaxis(pixels[:, ::step, ::step].reshape(count, -1, 3), 2, 0).astype(
        "f"
    )
    grey = (red + green + blue) / 3
    colour = (abs(red - green) + abs(green - blue)).mean(1) / 2
    patch = pixels[:, start : start + DETAIL_SIDE, start : start + DETAIL_SIDE, 1].astype("f")
    across, down = np.diff(patch, axis=2), np.diff(patch, axis=1)
    # Edges barely move the median of the finest diagonal detail, and noise does.
    diagonal = abs(across[:, 1::2, ::2] - across[:, :-1:2, ::2]).reshape(count, -1) / 2
    noise = np.sort(diagonal, axis=1)[:, diagonal.shape[1] // 2] / NORMAL_MAD
    slope = (np.square(across).mean((1, 2)) + np.square(down).mean((1, 2))) / 2 - 2 * noise**2
    sharpness = np.sqrt(slope.clip(0) / (patch.var((1, 2)) - noise**2).clip(4))
    columns = (grey.mean(1), grey.std(1), colour, sharpness, noise)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def typical(looks: Sequence[Look], shapes: Sequence[tuple[int, int]] = ()) -> dict[str, Any]:
    """Return the mean of each measure, and the image size if most images share one."""
    look: dict[str, Any] = dict(zip(MEASURES, np.mean(looks, 0).round(3).tolist(), strict=True))
    for (width, height), count in Counter(shapes).most_common(1):
        if count > len(shapes) / 2:
            look["size"] = f"{width}x{height}"
    return look


def changes(before: Sequence[Mapping[str, Any]], now: Mapping[str, Any]) -> list[str]:
    """Say in words how `now` differs from the earlier looks in `before`, newest first."""
    if not before or not now:
        return []
    found = {}
    for measure, (less, more, ratio, least) in WORDS.items():
        old, new = float(np.median([each[measure] for each in before])), now[measure]
        word = less if new < old else more
        if word and max(old, new) > ratio * min(old, new) and abs(new - old) > least:
            form = ".2f" if measure == "sharpness" else ".0f"
            found[measure] = f"{word} ({measure} {old:{form}} to {new:{form}})"
    if "brightness" in found:
        # Contrast and colour follow brightness, so a change in the same direction is left out.
        for measure in {"contrast", "colour"} & found.keys():
            dimmer = now["brightness"] < before[0]["brightness"]
            if dimmer == (now[measure] < before[0][measure]):
                del found[measure]
    old_size, new_size = before[0].get("size"), now.get("size")
    if old_size and new_size != old_size:
        found["size"] = f"another size ({old_size} to {new_size or 'many sizes'})"
    return list(found.values())
