"""The suites of the field benchmark, and how each source is split."""

from dataclasses import dataclass

from benchmarks.field.subpopulations import INDOORS, PARTS, TWENTY, WILDLIFE, Members

MAX_SOURCE, MAX_TARGET, MAX_TRAINING, MAX_SPARE = 2600, 750, 20_000, 3000
LABELLED_SHARE, TEST_SHARE, MAX_HELD_OUT = 0.35, 0.27, 600


@dataclass(frozen=True)
class Suite:
    """Sets of images that share their classes, and differ in where they come from."""

    name: str
    folder: str
    sources: tuple[str, ...]
    """Parts that classifiers are trained on. Every other part is then a target."""
    targets_only: tuple[str, ...]
    strangers: str
    """A folder of images of none of the classes."""
    size: int = 96
    members: Members | None = None
    """With these, the parts are made of one folder's classes, and are not its subfolders."""

    @property
    def family(self) -> str:
        """Suites that share their images are left out together."""
        return self.folder.removeprefix("field/").split("/")[0]

    @property
    def parts(self) -> tuple[str, ...]:
        return self.sources + self.targets_only

    @property
    def is_field(self) -> bool:
        return self.folder.startswith("field/")


SUITES = (
    Suite("solar", "field/solar", ("poly", "mono"), (), "field/pcb/board-50600"),
    Suite(
        "pcb",
        "field/pcb",
        ("boards-a", "board-12x00"),
        ("board-13000", "board-44000", "board-50600", "board-77000", "board-9xx00"),
        "field/solar/mono",
    ),
    Suite(
        "signs",
        "field/signs",
        ("germany", "belgium-training"),
        ("belgium-testing",),
        "field/grocery/val",
    ),
    Suite("grocery", "field/grocery", ("train",), ("test", "val"), "pacs/photo"),
    Suite("digits", "digits", ("mnist-train", "usps", "svhn"), ("mnist-m",), "digits/kmnist", 32),
    Suite("cifar10", "cifar10", ("train",), ("stl10", "tiny-imagenet"), "field/grocery/val", 32),
    Suite("pacs", "pacs", ("photo", "cartoon"), ("art_painting", "sketch"), "field/grocery/val"),
    *(
        Suite(name, "cifar100/train", PARTS, (), "field/signs/germany", 32, members)
        for name, members in {"twenty": TWENTY, "indoors": INDOORS, "wildlife": WILDLIFE}.items()
    ),
)

LOCAL_WITNESS_TOO = {
    ("digits", "mnist-train"),
    ("digits", "usps"),
    ("pcb", "boards-a"),
    ("signs", "germany"),
    ("pacs", "photo"),
}
"""Sources that are also run with the local witness, which `--offline` gives."""

STRONG_CLASSIFIER_TOO = {
    ("cifar10", "train"),
    ("digits", "mnist-train"),
    ("digits", "svhn"),
    ("pcb", "boards-a"),
    ("signs", "germany"),
    ("twenty", "first"),
}
"""Large sources, on which a classifier is also trained until it rivals the witness."""


RARE_CLASSES = {
    ("solar", "poly"): ("defective",),
    ("solar", "mono"): ("defective",),
    ("pcb", "boards-a"): ("short", "spur"),
    ("digits", "mnist-train"): ("3", "9"),
    ("cifar10", "train"): ("cat",),
    ("pacs", "photo"): ("horse",),
}
"""Sources that are also run with two classes: one of these, and all the rest."""
RARE_SHARE = 0.05
LARGE_SOURCES = {("digits", "mnist-train"), ("cifar10", "train")}
"""Those that have spare images, to draw streams of windows from."""


def splits(images: int) -> dict[str, slice]:
    """Returns a source's rows for the user's labels, the unshifted test, and training."""
    labelled = min(round(LABELLED_SHARE * images), MAX_HELD_OUT)
    held_out = labelled + min(round(TEST_SHARE * images), MAX_HELD_OUT)
    return {
        "labelled": slice(labelled),
        "test": slice(labelled, held_out),
        "training": slice(held_out, images),
    }
