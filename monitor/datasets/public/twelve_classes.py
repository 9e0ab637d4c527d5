"""The 12 classes of the papers' COCO setup, and what each data set calls them.

The papers do not list the Caltech-256 and ImageNet categories that they took. A model chose these.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Names(NamedTuple):
    """What each data set calls one class. A field holds one or more names, with spaces between."""

    coco: str
    pascal: str
    caltech: str
    imagenet: str
    """The class's own synset, which only the full ImageNet has, and then some from ILSVRC."""


CLASSES: Mapping[str, Names] = {
    "aeroplane": Names("airplane", "aeroplane", "airplanes-101", "n02691156 n02690373"),
    "bicycle": Names(
        "bicycle", "bicycle", "touring-bike mountain-bike", "n02834778 n03792782 n02835271"
    ),
    "bird": Names("bird", "bird", "hummingbird", "n01503061 n01558993 n01580077 n01833805"),
    "boat": Names("boat", "boat", "speed-boat", "n02858304 n04273569 n03662601 n03344393"),
    "bottle": Names("bottle", "bottle", "wine-bottle", "n02876657 n04591713 n02823428 n04557648"),
    "bus": Names("bus", "bus", "school-bus", "n02924116 n04146614 n04487081"),
    "car": Names("car", "car", "car-side-101", "n02958343 n04285008 n03100240 n02814533"),
    "dog": Names("dog", "dog", "dog", "n02084071 n02088364 n02099601 n02099712"),
    "horse": Names("horse", "horse", "horse", "n02374451 n02389026"),
    "motorcycle": Names(
        "motorcycle", "motorbike", "motorbikes-101", "n03790512 n03785016 n03791053"
    ),
    "person": Names("person", "person", "people", "n00007846 n09835506 n10148035"),
    "tv-monitor": Names("tv", "tvmonitor", "computer-monitor", "n03782006"),
}


def class_by_name_in(data_set: str) -> dict[str, str]:
    return {
        name: ours for ours, names in CLASSES.items() for name in getattr(names, data_set).split()
    }
