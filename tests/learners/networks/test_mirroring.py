import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits, load_sample_images

import evolab
from benchmarks.mirroring import drawn
from evolab.data.mirroring import mirroring_keeps_labels
from evolab.report import data_rules
from tests.small import write_study


def arrows(count, step=(1, 0)):
    """Arrows that point along `step` or against it, of any colour and anywhere on blotches."""
    rng, images = np.random.default_rng(0), []
    for row in range(count):
        picture = Image.fromarray(rng.integers(60, 200, (5, 5, 3), dtype=np.uint8)).resize((32, 32))
        along, centre = np.array(step), rng.integers(10, 22, 2)
        colour, draw = tuple((255 * rng.integers(2, size=3)).tolist()), ImageDraw.Draw(picture)
        tip = centre + 8 * along
        for end in (centre - 8 * along, tip - 6 * (along + along[::-1]), tip - 6 * (along - along[::-1])):
            draw.line([*tip.tolist(), *end.tolist()], colour, 2)
        image = np.flip(picture, step[1]) if row % 4 > 1 else np.asarray(picture)  # Pillow draws lopsided lines
        images.append(np.flip(image, step[0]) if row % 2 else image)
    return np.stack(images), np.arange(count) % 2


def digits(each, classes=range(10)):
    data = load_digits()
    rows = np.concatenate([np.flatnonzero(data.target == label)[:each] for label in classes])
    return (15 * data.images[rows, ..., None]).astype(np.uint8), data.target[rows]


def patches(each):
    """Squares from a photo of a temple and from one of a flower."""
    corners = np.random.default_rng(0).integers(0, (363, 576), (each, 2))
    photos = load_sample_images().images
    images = [photo[top : top + 64 : 2, left : left + 64 : 2] for photo in photos for top, left in corners]
    return np.stack(images), np.repeat([0, 1], each)


def test_left_and_right_arrows_may_not_be_mirrored_but_up_and_down_ones_and_clothes_may():
    clothes = evolab.load("fashion_sample")
    assert not mirroring_keeps_labels(*arrows(80), None)
    assert mirroring_keeps_labels(*arrows(200, (0, 1)), None)
    assert mirroring_keeps_labels(clothes.images, clothes.labels, None)


def test_one_pair_of_mirror_classes_among_many_is_enough():
    clothes = evolab.load("fashion_sample", per_class=60)
    images, labels = np.array(clothes.images), np.array(clothes.labels)
    turned = np.flatnonzero(labels == 9)[::2]
    images[turned], labels[turned] = images[turned, :, ::-1], 10
    assert not mirroring_keeps_labels(images, labels, None)


@pytest.mark.parametrize("each", [5, 10, 20, 50])
def test_digits_letters_and_arrows_are_never_mirrored_and_patches_of_photos_are(each):
    grey = np.full((1, 32, 32, 3), 128, np.uint8)
    images, labels = drawn("acefk", grey)
    assert not mirroring_keeps_labels(images[: 5 * each], labels[: 5 * each], None)
    assert not mirroring_keeps_labels(*digits(each), None)
    assert not mirroring_keeps_labels(*digits(each, classes=range(0, 10, 2)), None)
    assert not mirroring_keeps_labels(*arrows(2 * each), None)
    assert mirroring_keeps_labels(*patches(each), None)


def test_a_few_arrows_show_in_front_of_photos():
    images, labels = drawn("<>", patches(50)[0])
    assert not mirroring_keeps_labels(images[:20], labels[:20], None)


def test_copies_of_a_photo_do_not_make_its_class_face_one_way():
    images, labels = (np.repeat(part, 4, axis=0) for part in patches(10))
    assert mirroring_keeps_labels(images, labels, np.repeat([f"photo {number}" for number in range(20)], 4))
    assert not mirroring_keeps_labels(images, labels, None)


def test_digits_by_three_writers_are_not_mirrored():
    images, labels = digits(6)
    assert not mirroring_keeps_labels(images, labels, np.arange(60) % 3)


def test_what_cannot_be_tested_is_not_mirrored():
    assert not mirroring_keeps_labels(*arrows(6), None)
    assert not mirroring_keeps_labels(*digits(1), None)
    assert not mirroring_keeps_labels(*arrows(40), np.zeros(40))
    assert not mirroring_keeps_labels(np.zeros((12, 1, 40, 1), np.uint8), np.arange(12) % 2, None)


def test_more_classes_than_tested_rows_can_still_be_mirrored():
    assert mirroring_keeps_labels(np.zeros((3200, 4, 4, 1), np.uint8), np.arange(3200) // 2, None)


def test_symmetric_and_blank_images_may_be_mirrored():
    images, labels = digits(5)
    assert mirroring_keeps_labels(np.maximum(images, images[:, :, ::-1]), labels, None)
    assert mirroring_keeps_labels(np.zeros((12, 2, 40, 3), np.uint8), np.arange(12) % 2, None)


def test_the_default_cnn_learns_arrows_and_flip_overrules_it():
    images, labels = arrows(400)
    scores = {
        flip: evolab.learner("cnn", width=8, flip=flip, random_state=0)
        .fit(images[:300], labels[:300])
        .score(images[300:], labels[300:])
        for flip in (None, True)
    }
    assert scores[None] > 0.95 and scores[True] < 0.7


@pytest.mark.usefixtures("project", "in_process")
def test_the_report_says_what_each_learner_saw_and_an_older_rule_shows_only_where_it_differs(cli, monkeypatch):
    body = "size = 8\n[learners.cnn]\nwidth = 2\nepochs = 1\n[learners.flipped]\nlike = 'cnn'\nflip = true\nsize = 16"
    for name, step in (("sideways", (1, 0)), ("upright", (0, 1))):
        images, labels = arrows(150, step)
        np.savez(f"{name}.npz", x=images, y=labels)
        write_study(body, path=f"{name}.toml", data=f"{{ name = '{name}.npz', auto_group = false }}")
    markdown = evolab.run("sideways").markdown
    for row in ("`cnn` | 32×32 | no |", "`flipped` | 16×16 | yes", "`stump` | 8×8 | no"):
        assert row in markdown
    with monkeypatch.context() as patch:
        patch.setenv("EVOLAB_CACHE", "older")
        patch.setitem(data_rules.REVISIONS, "mirroring", 1)
        patch.setattr("evolab.learners.networks.network.mirroring_keeps_labels", lambda *arguments: True)
        folders = [evolab.run(name).folder for name in ("sideways", "upright")]
    assert cli("check", folders[0])[1].endswith("so the flips in training have changed for cnn\n")
    assert cli("check", folders[1])[0] == 0
