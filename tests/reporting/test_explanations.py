"""What an alert says of the images, and retention."""

import time

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.datasets import load_sample_images
from sqlalchemy import func, update

from monitor.config.settings import RetentionSettings, StreamSettings
from monitor.daemon.pruning import Pruner
from monitor.imaging.look import changes, looks_of, typical
from storage import tables
from storage.records import Spooled
from tests.driver import Driver, backfill
from tests.helpers import digit_images, encoded, write_digits


def photos(seed):
    random, scenes = np.random.default_rng(seed), load_sample_images().images
    corners = zip(random.integers(160, size=100), random.integers(380, size=100), strict=True)
    return [
        Image.fromarray(scenes[at % 2][y : y + 256, x : x + 256]).resize((64, 64))
        for at, (y, x) in enumerate(corners)
    ]


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 12, np.shape(image))
    return Image.fromarray((np.array(image) + noise).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda image: image, []),
        (lambda image: ImageEnhance.Brightness(image).enhance(0.4), ["darker"]),
        (lambda image: image.filter(ImageFilter.GaussianBlur(1.5)), ["blurrier"]),
        (noisy, ["noisier"]),
        (lambda image: image.convert("L").convert("RGB"), ["less colourful"]),
        (lambda image: ImageEnhance.Contrast(image).enhance(0.6), ["flatter"]),
    ],
)
def test_each_change_is_named_and_no_other(change, words):
    before, now = (
        typical(looks_of(np.array(each))) for each in (photos(0), [*map(change, photos(1))])
    )
    assert [each.partition(" (")[0] for each in changes([before], now)] == words


@pytest.fixture
def feed(database, scorer):
    """Posts a window, and returns the messages so far by rule."""
    stream = Driver(database, scorer, StreamSettings(http=True, window={"size": 200}))

    def feed(images):
        made_at = 1.7e9 + stream.totals.windows
        posted = [
            Spooled(f"{made_at}-{at}", time.time(), encoded(each)) for at, each in enumerate(images)
        ]
        stream.source.accept(posted)
        stream.run_for(0.1)
        return {each["rule"]: each for (each,) in stream.rows(tables.notifications.c.payload)}

    return feed


def test_a_message_says_what_changed_and_which_classes_fell(feed):
    assert feed(digit_images(200)) == {}
    message = feed([each.resize((48, 40)) for each in digit_images(200, severity=1)])[
        "accuracy_drop"
    ]
    assert any("another size" in each for each in message["changes"][1:])
    falls = [
        each["true_images" if each["figure"] == "recall" else "images"]
        * (each["fell_from"] - each["fell_to"])
        for each in message["fallen_classes"]
    ]
    assert len({each["name"] for each in message["fallen_classes"]}) == 3
    assert {"images", "estimated_accuracy", "before"} < message["fallen_classes"][0].keys()
    assert falls == sorted(falls, reverse=True)
    for part in ("90% interval", "the reference is", "Since: 20", "Fell most: ", "/#/windows/2"):
        assert part in message["text"]


def test_a_lens_that_is_covered_from_the_start_is_compared_with_calibration(feed):
    message = feed([Image.new("RGB", (32, 32), (3, 3, 3))] * 200)["frozen_feed"]
    assert [each.split()[:2] for each in message["changes"][:2]] == [
        ["a", "frozen"],
        ["darker", "(brightness"],
    ]


def test_pruning_keeps_the_windows_and_makes_no_file_count_again(database, scorer, incoming):
    write_digits(incoming, 150)
    settings = StreamSettings(watch=incoming, window={"size": 50})
    stream = Driver(database, scorer, settings)
    stream.run_until(lambda: stream.totals.windows == 3)
    stream.source.close()
    backfill(database, scorer, incoming.parent, subfolders=True)
    with database.writing() as connection:
        for number, days in ((1, 40), (2, 10), (4, 40)):
            aged = update(tables.windows).values(scored_at=time.time() - days * 86400)
            connection.execute(aged.filter_by(id=number))
    Pruner(database, [stream.totals.id], RetentionSettings(thumbnails="7d"), lambda: False).run()
    # The fourth is of a stream that is not this daemon's.
    assert stream.rows(func.distinct(tables.images.c.window_id)) == [(2,), (3,), (4,)]
    assert stream.rows(tables.thumbnails.c.window_id) == [(3,)] * 12
    again = Driver(database, scorer, settings)
    again.run_for()
    again.source.close()
    assert (again.totals.scored, len(again.windows())) == (150, 3)
