import io
import shutil

import numpy as np
import pytest
from PIL import Image

from evolab.data.audit import duplicates
from evolab.data.audit.findings import audit
from evolab.data.load import load
from evolab.folders import cache_folder


def as_jpeg(image, quality):
    Image.fromarray(image.squeeze()).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file)).reshape(image.shape)


@pytest.mark.parametrize("size", [None, 32])
def test_exact_resized_and_reencoded_copies_are_found(write, size):
    root = write(
        *(f"{split}/{label}/{n}.png" for split in ("train", "test") for label in "ab" for n in range(4)),
        size=(160, 120),
    )
    shutil.copy(root / "train/a/0.png", root / "train/b/misfiled.png")
    Image.open(root / "train/a/1.png").resize((80, 60)).save(root / "test/a/small.jpg", quality=70)
    Image.open(root / "test/b/2.png").save(root / "test/b/again.webp")
    data = load(root, size)
    found = audit(data)
    assert [[data.names[row] for row in rows] for rows in found.duplicates] == [
        ["train/a/0.png", "train/b/misfiled.png"],
        ["train/a/1.png", "test/a/small.jpg"],
        ["test/b/2.png", "test/b/again.webp"],
    ]
    assert found.conflicts == found.duplicates[:1]
    assert [data.names[row] for row in found.leaked] == ["test/a/small.jpg"]
    assert (found.class_counts, found.imbalanced) == ((9, 10), False)


def test_clothing_raises_no_alarm_but_its_copies_do():
    data = load("fashion_sample")
    assert audit(data).duplicates == ()
    images = np.concatenate([data.images, [as_jpeg(image, 85) for image in data.images[:100]]])
    assert duplicates.near_pairs(images).tolist() == [[row, 2000 + row] for row in range(100)]


def test_the_trees_find_what_comparing_all_pairs_finds(picture, monkeypatch):
    originals = [np.asarray(picture(seed)) for seed in range(600)]
    images = np.stack(originals + [as_jpeg(image, 80) for image in originals[:200]])
    fast = duplicates.near_pairs(images)
    monkeypatch.setattr(duplicates, "LEAF", len(images))
    assert len(fast) == 200
    assert np.array_equal(fast, duplicates.near_pairs(images))


@pytest.mark.parametrize("noise", [2, 10, 30, 130])
def test_a_class_that_all_looks_alike_is_not_one_picture(noise):
    labels = np.arange(60) % 3
    images = np.random.default_rng(0).integers(0, noise, (60, 16, 16, 3), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[5 * label : 5 * label + 5] += 120
    assert audit(load((images, labels))).duplicates == ()


def test_another_colour_is_another_picture():
    images = np.zeros((2, 32, 32, 3), np.uint8)
    images[0, 8:24, 8:24], images[1, 8:24, 8:24] = (255, 0, 0), (0, 130, 0)
    assert len(duplicates.near_pairs(images)) == 0


def test_units_join_copies_and_groups(tmp_path):
    (tmp_path / "table.csv").write_text("w,label,group\n1,a,p\n2,a,p\n2,a,q\n3,a,q\n4,b,r\n4.001,a,s\n")
    found = audit(load(tmp_path / "table.csv"))
    assert found.duplicates == ((1, 2),)
    assert found.units.tolist() == [0, 0, 0, 0, 1, 2]
    assert found.imbalanced


def test_the_audit_is_cached_and_survives_damage(pets, monkeypatch):
    data = load(pets)
    expected = audit(data).copies
    (file,) = cache_folder("audits").iterdir()
    file.write_bytes(file.read_bytes()[:100])
    assert np.array_equal(audit(data).copies, expected)
    monkeypatch.delattr(duplicates, "near_pairs")
    assert np.array_equal(audit(data).copies, expected)
