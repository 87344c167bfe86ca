import numpy as np
import pytest
import torch

from evolab.data.resize import resize
from evolab.nets.resizing import AntialiasedResize, PillowResize

SHAPES = [
    ((224, 224), (32, 32)),
    ((256, 171), (121, 81)),
    ((33, 20), (32, 20)),
    ((28, 28), (28, 28)),
    ((64, 48), (32, 24)),
    ((500, 7), (3, 2)),
    ((16, 12), (40, 40)),
]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("source", "target"), SHAPES)
def test_the_matrices_give_pillows_pixels_exactly(source, target, channels):
    images = np.random.default_rng(0).integers(0, 256, (6, *source, channels), np.uint8)
    images[0], images[1] = 255, 255 * (images[1] > 127)
    found = PillowResize(source, target)(torch.from_numpy(images).permute(0, 3, 1, 2).float())
    np.testing.assert_array_equal(found.permute(0, 2, 3, 1), resize(images, target))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("source", "target"), SHAPES)
def test_the_matrices_give_torchs_antialiased_resize(source, target, mode):
    inputs = torch.from_numpy(np.random.default_rng(0).random((2, 3, *source), np.float32))
    expected = torch.nn.functional.interpolate(inputs, target, mode=mode, antialias=True)
    np.testing.assert_allclose(AntialiasedResize(source, target, mode)(inputs), expected, atol=1e-5)
