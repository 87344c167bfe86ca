import os
import shutil
import zipfile

import numpy as np
import pytest

from evolab.data.load import load, load_unlabelled
from evolab.data.readers import files
from evolab.errors import InputError


def described(dataset):
    split = [None] * len(dataset.names) if dataset.split is None else dataset.split.tolist()
    return [(part, dataset.classes[label]) for part, label in zip(split, dataset.labels, strict=True)]


def test_class_folders_give_their_pixels_in_order(pets, picture):
    data = load(pets)
    assert (data.name, data.classes, data.labels.tolist()) == ("photos", ("cat", "dog"), [0, 0, 0, 1, 1, 1])
    assert data.names[2:4] == ("cat/2.png", "dog/3.png")
    assert np.array_equal(data.images, [picture(seed) for seed in range(6)])
    assert np.array_equal(np.load(data.file), data.images)
    assert not data.images.flags.writeable


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a/b/cat/1 a/b/dog/old/1", [(None, "cat"), (None, "dog")]),
        ("train/1 car/1", [(None, "car"), (None, "train")]),
        ("10/1 2/1", [(None, "10"), (None, "2")]),
        ("Training/a/1 Training/b/1 val/b/1", [("train", "a"), ("train", "b"), ("validation", "b")]),
        ("x/seg_train/seg_train/b/1 x/seg_test/seg_test/a/1", [("train", "b"), ("test", "a")]),
        ("a/train/1 a/test/1 b/train/1", [("train", "a"), ("train", "b"), ("test", "a")]),
        ("train/a/1 train/b/1 test/1", [(None, "a"), (None, "b")]),
        ("n02085620-Chihuahua/1 n02110806-basenji/1", [(None, "Chihuahua"), (None, "basenji")]),
    ],
)
def test_layouts(write, names, expected):
    assert described(load(write(*(f"{name}.png" for name in names.split())))) == expected


def test_numbered_classes_are_in_numeric_order(write):
    assert load(write("10/a.png", "2/a.png")).classes == ("2", "10")


def test_litter_is_ignored_and_everything_else_is_named(pets):
    clean = load(pets)
    for name in ("cat/.DS_Store", "cat/._0.png", "dog/Thumbs.db", "__MACOSX/cat/0.png", "cat/notes.txt", "x/y.HEIC"):
        (pets / name).parent.mkdir(parents=True, exist_ok=True)
        (pets / name).write_text("junk")
    (pets / "later").mkdir()
    shutil.copy(pets / "cat/0.png", pets / "stray.png")
    data = load(pets)
    assert data.fingerprint == clean.fingerprint
    assert {item.name for item in data.skipped} == {"cat/notes.txt", "x/y.HEIC", "x", "later", "stray.png"}
    assert not any(str(pets) in item.reason for item in data.skipped)


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_loops_dead_links_and_pipes_do_not_hang(pets):
    (pets / "cat/loop").symlink_to(pets)
    (pets / "cat/dead.png").symlink_to(pets / "gone.png")
    os.mkfifo(pets / "dog/pipe.png")
    data = load(pets)
    assert len(data.names) == 6
    assert [item.name for item in data.skipped] == ["cat/dead.png", "dog/pipe.png"]


def test_per_class_takes_the_first_usable_of_each_split(write):
    root = write(*(f"{split}/{label}/{n}.png" for split in ("train", "test") for label in "ab" for n in range(4)))
    for broken in ("train/a/0.png", "train/b/3.png"):
        (root / broken).write_text("junk")
    data = load(root, per_class=2, test_per_class=1)
    assert [name[:-4] for name in data.names] == [
        "train/a/1",
        "train/a/2",
        "train/b/0",
        "train/b/1",
        "test/a/0",
        "test/b/0",
    ]
    assert [item.name for item in data.skipped] == ["train/a/0.png"]


def test_size_and_channels(write, picture):
    root = write("a/0.png", "b/0.png")
    assert load(root, 16).images.shape == (2, 16, 16, 3)
    picture(0).convert("L").save(root / "a/0.png")
    assert load(root).images.shape == (2, 30, 40, 3)
    picture(1).convert("L").convert("RGB").save(root / "b/0.png")
    assert load(root).images.shape == (2, 30, 40, 1)
    picture(2, (20, 20)).save(root / "b/1.png")
    assert load(root).images.shape == (3, 224, 224, 3)
    assert load(root).fingerprint == load(root, 224).fingerprint
    assert load(write("a/0.jpg", "b/0.jpg", root="large", size=(300, 20))).images.shape == (2, 224, 224, 3)


def test_a_zip_equals_its_folder(pets, tmp_path):
    archive = shutil.make_archive(tmp_path / "pets", "zip", tmp_path, "photos")
    assert load(archive).fingerprint == load(pets).fingerprint
    assert load(archive).skipped == ()


@pytest.mark.parametrize("name", ["../up.png", "/abs.png", "C:\\x.png", "a\\..\\..\\b.png"])
def test_archive_paths_that_lead_outside_are_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr(name, b"")
    with pytest.raises(InputError, match="leads outside"):
        load(tmp_path / "bad.zip")


@pytest.mark.parametrize("suffix", ["zip", "npz", "xlsx"])
def test_archives_that_expand_too_far_are_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(files, "FREE_EXPANSION_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / f"bomb.{suffix}", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/0.png", bytes(2_000_000))
    with pytest.raises(InputError, match="expands to 2,000,000 bytes"):
        load(tmp_path / f"bomb.{suffix}")


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("0.png 1.png", {}, "no class folders"),
        ("train/0.png test/1.png", {}, "no class folders"),
        ("cat/0.png", {}, "only the class 'cat'"),
        ("train/Cat/0.png test/cat/0.png", {}, "differ only in case"),
        ("a/0.png b/0.png", {"size": 0}, "size must be"),
        ("a/0.png b/0.png", {"per_class": "3"}, "per_class must be"),
        ("a/0.png b/0.png", {"label_column": "kind"}, "not a sheet"),
    ],
)
def test_bad_input_gets_a_message(write, names, options, message):
    with pytest.raises(InputError, match=message):
        load(write(*names.split()), **options)


@pytest.mark.parametrize("suffix", ["zip", "npz", "xlsx", "parquet", "csv", "pdf"])
def test_a_file_of_junk_gets_a_message(tmp_path, suffix):
    (tmp_path / f"junk.{suffix}").write_bytes(np.random.default_rng(0).bytes(500))
    with pytest.raises(InputError, match=f"junk.{suffix}"):
        load(tmp_path / f"junk.{suffix}")


def test_a_missing_path_suggests_the_near_name():
    with pytest.raises(InputError, match="Did you mean 'dogs10'"):
        load("dog10")
    with pytest.raises(InputError, match="no file or folder"):
        load("")


def test_new_images_are_decoded_as_in_training(write):
    root = write("a/0.jpg", "b/deep/1.jpg", size=(500, 300))
    trained, new = load(root, 32), load_unlabelled(root, (32, 32, 3))
    assert np.array_equal(new.images, trained.images)
    assert (new.names, new.classes, new.labels.tolist()) == (trained.names, (), [0, 0])
    single = load_unlabelled(root / "a/0.jpg", (10, 20, 1))
    assert (single.names, single.images.shape) == (("0.jpg",), (1, 10, 20, 1))
    with pytest.raises(InputError, match="fitted on a feature table"):
        load_unlabelled(root, (4,))
