"""The images behind the stored fixtures: the same bytes on any machine and with any library."""

import hashlib

import numpy as np

CLASSES = ("across", "down", "spot")
SIDE = 16


def picture(number, noise=60):
    """A PGM of the class `CLASSES[number % 3]`."""
    drawn = hashlib.shake_128(b"%d" % number).digest(SIDE * SIDE + 3)
    down, across = np.mgrid[:SIDE, :SIDE]
    y, x = abs(down - 3 - drawn[0] % 10), abs(across - 3 - drawn[1] % 10)
    figure = (y < 2, x < 2, x + y < 4)[number % 3] * (110 + drawn[2] % 80)
    grain = np.array(list(drawn[3:])).reshape(SIDE, SIDE) * noise // 256
    return b"P5 16 16 255\n" + np.minimum(figure + grain, 255).astype(np.uint8).tobytes()


def write_pictures(folder, numbers, noise=60):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (folder / f"{number:04}.pgm").write_bytes(picture(number, noise))


def write_production(folder):
    """In windows of 60: a healthy one, and one that is drowned in noise."""
    write_pictures(folder, range(1000, 1060))
    write_pictures(folder, range(1060, 1120), noise=900)
