import numpy as np
import pytest
import torch
from PIL import Image

from evolab.nets.augmentation import DRAWS, RESIZE_METHODS, augment, resize_matrices
from evolab.nets.inference import as_inputs
from evolab.nets.recipes import RECIPES, Augmentation

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 9, 12, 3), dtype=np.uint8)
UNIFORMS = np.random.default_rng(1).random((40, DRAWS), np.float32)


def augmented(settings, draws=UNIFORMS, images=IMAGES, device="cpu"):
    return augment(torch.tensor(images, device=device), torch.tensor(draws, device=device), settings).cpu()


@pytest.mark.parametrize(("padding", "mode"), [("zeros", "constant"), ("edge", "edge")])
@pytest.mark.parametrize("flip", [False, True])
def test_batched_crop_and_flip_equal_doing_it_image_by_image(padding, mode, flip):
    expected = []
    for image, draws in zip(IMAGES, UNIFORMS, strict=True):
        top, left = (draws[1:3] * 7).astype(int)
        crop = np.pad(image, [(3, 3), (3, 3), (0, 0)], mode)[top : top + 9, left : left + 12]
        expected.append(crop[:, ::-1] if flip and draws[0] < 0.5 else crop)
    assert augmented(Augmentation(flip, 3, padding)).equal(as_inputs(torch.tensor(np.array(expected))))


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic"])
def test_resize_matrices_agree_with_pillow(method):
    line = np.random.default_rng(0).random((1, 20), np.float32)
    expected = Image.fromarray(line).resize((20, 1), Image.Resampling[method.upper()], box=(2.2, 0, 17.2, 1))
    matrix = resize_matrices(
        20, torch.tensor([0.11]), torch.tensor([0.75]), torch.tensor([RESIZE_METHODS.index(method)])
    )
    np.testing.assert_allclose(matrix[0].numpy() @ line[0], np.asarray(expected)[0], atol=1e-4)


def test_area_resize_averages_what_each_new_pixel_covers():
    line = torch.arange(8.0) ** 2
    matrix = resize_matrices(
        8, torch.tensor([0.125]), torch.tensor([0.75]), torch.tensor([RESIZE_METHODS.index("area")])
    )
    torch.testing.assert_close(matrix[0] @ line, line[1:7].repeat_interleave(4).view(8, 3).mean(1))


def test_the_middle_draw_leaves_colours_alone_and_others_do_not():
    settings, plain = Augmentation(jitter=0.3, hue=0.1), augmented(Augmentation())
    torch.testing.assert_close(augmented(settings, np.full_like(UNIFORMS, 0.5)), plain)
    for column in range(6, DRAWS):
        draws = np.full_like(UNIFORMS, 0.5)
        draws[:, column] = 0
        assert (augmented(settings, draws) - plain).abs().mean() > 0.02


def test_a_third_of_a_turn_of_hue_swaps_the_primaries():
    turned = augmented(Augmentation(hue=1 / 3), np.ones_like(UNIFORMS))
    torch.testing.assert_close(turned, augmented(Augmentation()).roll(1, 1))


@pytest.mark.cuda
@pytest.mark.parametrize("name", RECIPES)
def test_a_gpu_sees_the_same_pictures(name):
    settings = RECIPES[name].augmentation
    torch.testing.assert_close(augmented(settings, device="cuda"), augmented(settings), atol=1e-3, rtol=0)
