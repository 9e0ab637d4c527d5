import math

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as reference

from monitor.imaging import ops
from monitor.imaging.seeding import uniforms
from monitor.imaging.shifts import FAMILIES, apply_shifts
from monitor.imaging.views import DRAWS, ViewSettings, simclr_views
from monitor.models.tasks.simclr import info_nce

ONE, ZERO = torch.ones(4), torch.zeros(4)


@pytest.fixture
def images():
    torch.manual_seed(0)
    return torch.rand(4, 3, 32, 32)


def test_crop_and_flip_match_torchvision(images):
    vertical = ops.resampling(ONE * 0.25, ONE * 0.5, 32)
    flipped = ops.resampling(ONE * 0.75, ONE * -0.75, 32)
    expected = reference.resized_crop(images, 8, 0, 16, 24, [32, 32]).flip(-1)
    inner = (..., slice(1, -1), slice(1, -1))
    actual = ops.apply_separable(images, vertical, flipped)
    torch.testing.assert_close(actual[inner], expected[inner], atol=1e-5, rtol=0)


def test_colour_matches_torchvision(images):
    expected = reference.adjust_saturation(reference.adjust_contrast(images, 0.6), 0.3)
    actual = ops.recolour(images, ONE * 0.6, ONE * 0.3, ZERO)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


def test_blur_matches_torchvision(images):
    weights = ops.blurring(ONE * 1.5, 32)
    inner = (..., slice(6, -6), slice(6, -6))
    expected = reference.gaussian_blur(images, [13, 13], [1.5, 1.5])
    actual = ops.apply_separable(images, weights, weights)
    torch.testing.assert_close(actual[inner], expected[inner], atol=1e-3, rtol=0)


@pytest.mark.parametrize("size", [32, 96])
def test_each_image_of_a_batch_has_its_own_view(size):
    torch.manual_seed(0)
    copies, draws = torch.rand(1, 3, size, size).repeat(8, 1, 1, 1), torch.rand(8, DRAWS)
    views = simclr_views(copies, draws, ViewSettings())
    assert len(views.unique(dim=0)) == 8
    torch.testing.assert_close(views[3:4], simclr_views(copies[:1], draws[3:4], ViewSettings()))


def test_seeded_draws_are_uniform_and_independent():
    draws = uniforms(np.arange(20_000), DRAWS)
    assert np.abs(np.quantile(draws, 0.25, axis=0) - 0.25).max() < 0.02
    assert np.abs(np.corrcoef(draws.T) - np.eye(DRAWS)).max() < 0.03


@pytest.mark.parametrize("family", FAMILIES)
def test_a_shift_grows_with_its_strength(family):
    torch.manual_seed(0)
    images = reference.resize(torch.rand(64, 3, 8, 8), [32, 32])
    mild, severe = (apply_shifts(images, {family: strength}) for strength in (0.1, 1))
    assert severe.shape == images.shape
    assert 0 <= severe.min() <= severe.max() <= 1
    assert (severe - images).abs().mean() > (mild - images).abs().mean()


def test_info_nce_equals_the_formula_written_out():
    torch.manual_seed(0)
    rows = torch.nn.functional.normalize(torch.randn(6, 5))

    def score(i, j):
        return math.exp(float(rows[i] @ rows[j]) / 0.07)

    losses = [
        -math.log(score(i, (i + 3) % 6) / sum(score(i, k) for k in range(6) if k != i))
        for i in range(6)
    ]
    assert float(info_nce(rows)) == pytest.approx(np.mean(losses), rel=1e-4)
