import numpy as np
import pytest
from PIL import Image, ImageDraw

import evolab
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
        images.append(np.flip(picture, step[0]) if row % 2 else np.asarray(picture))
    return np.stack(images), np.arange(count) % 2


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


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 40, 3), (9, 9, 1)])
def test_blank_or_tiny_images_and_a_single_group_decide_nothing(shape):
    images, labels = np.zeros((12, *shape), np.uint8), np.arange(12) % 2
    assert mirroring_keeps_labels(images, labels, None)
    assert mirroring_keeps_labels(*arrows(40), np.zeros(40))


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
