"""Finds near-identical frames.

They are found in the pixels, because embeddings also crowd together under the very shifts that
SimCLR top-1 is there to notice.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monitor.inference.signals import Floats

SKETCH_SIDE = 8
# Added to an image's contrast, so that sensor noise is not blown up into detail.
CONTRAST_FLOOR = 4.5 / 255
# The length of a sketch whose cells vary by 1.5 grey levels: a covered lens.
BLANK_LENGTH = 0.25
MAX_DISTANCE = 0.45
# The correlation of neighbouring cells is 0 in static, and 0.3 to 0.6 in pictures.
STATIC_SMOOTHNESS = 0.1
# Bounds the cost for very large windows; a frame is compared with this many distinct ones.
MAX_REMEMBERED = 1024
CHUNK = 256


def sketch(images: Tensor) -> Tensor:
    """Reduce images to (n, 64) grey cells without brightness or contrast, of length 0 to 1."""
    size = images.shape[-1]
    cell = torch.arange(size, device=images.device) * SKETCH_SIDE // size
    pooling = (cell[:, None] == torch.arange(SKETCH_SIDE, device=images.device)).float()
    pooling /= pooling.sum(0)
    cells = (pooling.T @ (images @ pooling).mean(1)).flatten(1)
    cells = cells - cells.mean(1, keepdim=True)
    length = cells.norm(dim=1, keepdim=True)
    return cells.div(length + CONTRAST_FLOOR * SKETCH_SIDE)


def squared_distances(first: Floats, second: Floats) -> Floats:
    # Through torch: numpy's BLAS threads would spin against torch's.
    distances = torch.cdist(torch.from_numpy(first), torch.from_numpy(second))
    return distances.square_().numpy()


def repeat_distance(reference: Floats) -> float:
    """Return how close two sketches must be to count as one frame.

    A fixed camera's distinct images are much alike, so this stays below almost every distance
    between reference images.
    """
    sample = reference[:MAX_REMEMBERED]
    pairs = squared_distances(sample, sample)[np.triu_indices(len(sample), 1)]
    return float(np.clip(np.sqrt(np.quantile(pairs, 0.002)), 0.01, MAX_DISTANCE))


def blank_length(reference: Floats) -> float:
    """Return the sketch length under which a frame is blank: less if the reference is plain."""
    return min(BLANK_LENGTH, float(np.quantile(np.linalg.norm(reference, axis=1), 0.01)) / 2)


def is_static(sketches: Floats, reference: Floats) -> bool:
    """Whether most frames are noise. Reference images of a fine texture lower the bar."""
    bar = min(STATIC_SMOOTHNESS, _smoothness(reference) - 2 * STATIC_SMOOTHNESS)
    return _smoothness(sketches) < bar


def _smoothness(sketches: Floats) -> float:
    """Return the median correlation between neighbouring cells."""
    cells = sketches.reshape(-1, SKETCH_SIDE, SKETCH_SIDE)
    down = (cells[:, 1:] * cells[:, :-1]).sum((1, 2))
    across = (cells[:, :, 1:] * cells[:, :, :-1]).sum((1, 2))
    return float(np.median((down + across) / (2 * np.square(cells).sum((1, 2)) + 1e-9)))


def find_originals(sketches: Floats, distance: float) -> NDArray[np.intp]:
    """Return, for each frame, the index of the first frame that it repeats, or its own."""
    original = np.arange(len(sketches))
    remembered = original[:0]
    for start in range(0, len(sketches), CHUNK):
        chunk = np.arange(start, min(start + CHUNK, len(sketches)))
        candidates = np.concatenate([remembered, chunk])
        near = squared_distances(sketches[chunk], sketches[candidates]) < distance**2
        near &= candidates < chunk[:, None]
        for row in np.flatnonzero(near.any(1)):
            matches = candidates[near[row]]
            matches = matches[original[matches] == matches]
            if len(matches):
                original[chunk[row]] = matches[0]
        remembered = candidates[original[candidates] == candidates][-MAX_REMEMBERED:]
    return original


def effective_size(frame_of: NDArray[np.intp]) -> float:
    """Return how many independent images would make a mean over these frames as noisy as it is."""
    return len(frame_of) ** 2 / float(np.sum(np.bincount(frame_of) ** 2))
