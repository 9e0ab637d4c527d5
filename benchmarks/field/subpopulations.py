"""Suites in which production shows other kinds of each class than the labelled images do.

A classifier and its witness then tend to be wrong together, as they are in the field.
"""

from collections.abc import Mapping, Sequence

Members = Mapping[str, Mapping[str, Sequence[str]]]
"""For each part, the class folders that make up each class."""

PARTS = ("first", "second")
# CIFAR-100's own superclasses. The first three kinds make one part, and the last two the other.
SUPERCLASSES = {
    "aquatic mammal": "beaver dolphin otter seal whale",
    "fish": "aquarium_fish flatfish ray shark trout",
    "flower": "orchid poppy rose sunflower tulip",
    "container": "bottle bowl can cup plate",
    "fruit": "apple mushroom orange pear sweet_pepper",
    "device": "clock keyboard lamp telephone television",
    "furniture": "bed chair couch table wardrobe",
    "insect": "bee beetle butterfly caterpillar cockroach",
    "carnivore": "bear leopard lion tiger wolf",
    "construction": "bridge castle house road skyscraper",
    "scenery": "cloud forest mountain plain sea",
    "herbivore": "camel cattle chimpanzee elephant kangaroo",
    "medium mammal": "fox porcupine possum raccoon skunk",
    "invertebrate": "crab lobster snail spider worm",
    "person": "baby boy girl man woman",
    "reptile": "crocodile dinosaur lizard snake turtle",
    "small mammal": "hamster mouse rabbit shrew squirrel",
    "tree": "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "common vehicle": "bicycle bus motorcycle pickup_truck train",
    "other vehicle": "lawn_mower rocket streetcar tank tractor",
}


def members(**classes: Sequence[str]) -> Members:
    """Takes the superclasses that each class is made of."""

    def part(kinds: slice) -> dict[str, list[str]]:
        return {
            name: [kind for each in parts for kind in SUPERCLASSES[each].split()[kinds]]
            for name, parts in classes.items()
        }

    return dict(zip(PARTS, (part(slice(3)), part(slice(3, None))), strict=True))


TWENTY = members(**{name: [name] for name in SUPERCLASSES})
# Two classes, the second one rarer, as in inspection.
INDOORS = members(other=["container", "furniture", "fruit"], device=["device"])
WILDLIFE = members(other=["herbivore", "medium mammal"], carnivore=["carnivore"])
