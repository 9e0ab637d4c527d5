"""What the papers report. Errors are in accuracy points."""

from collections.abc import Mapping

MIN_R, MIN_TASK_R, MIN_ROTATION_R = 0.88, 0.87, 0.88
TABLE_1_RMSE: Mapping[str, tuple[float | None, ...]] = {
    "confidence": (23.94, 4.39, 8.75),
    "entropy": (21.83, 2.04, 6.31),
    "frechet": (9.87, None, 8.62),
    "rotation": (8.87, 3.74, 2.68),
    "contrastive": (5.34, 0.48, 2.30),
}
"""Each estimator's error in the MNIST, CIFAR-10 and COCO setups."""
TABLE_1_TARGETS = (
    ("svhn", "usps"),
    ("stl10", "tiny-imagenet"),
    ("art_painting", "cartoon", "sketch"),
)
"""The targets of each setup: the paper's own, or the data sets that we use in their place."""
