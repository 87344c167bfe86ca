import os
import shutil

import numpy as np
import pytest
from PIL import Image

from evolab.data.dataset import Form
from evolab.data.load import load, load_unlabelled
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
        ("train/a/1 train/b/1 eval/a/1", [("train", "a"), ("train", "b"), ("validation", "a")]),
        ("train/a/1 train/b/1 test/unknown/1", [(None, "a"), (None, "b")]),
        ("seg_train/a/1 seg_train/b/1 seg_pred/1", [(None, "a"), (None, "b")]),
        ("positive_test/1 negative_test/1", [(None, "negative_test"), (None, "positive_test")]),
        ("a_train/1 b_train/1 a_test/1", [("train", "a"), ("train", "b"), ("test", "a")]),
        ("fold_0/a/1 fold_0/b/2 fold_1/a/3 fold_1/b/4", [(None, "a"), (None, "a"), (None, "b"), (None, "b")]),
        ("rig_x/a/1 rig_x/b/2 rig_y/a/3 rig_y/b/4", [(None, "a"), (None, "a"), (None, "b"), (None, "b")]),
        ("batch1/images/a/1 batch1/images/b/2 batch2/images/c/3", [(None, "a"), (None, "b"), (None, "c")]),
        ("part1/a.1 part1/b.1 part2/a.2 part2/b.2", [(None, "a"), (None, "a"), (None, "b"), (None, "b")]),
        ("images/a_1 images/a_2 images/b_1 images/b_2 annotations/trimaps/a_1", [(None, "a")] * 2 + [(None, "b")] * 2),
        ("a/2019/1 a/2020/2 b/2019/3 b/2020/4", [(None, "a"), (None, "a"), (None, "b"), (None, "b")]),
        ("0/cam1/1 0/cam2/2 1/cam1/3 1/cam2/4", [(None, "0"), (None, "0"), (None, "1"), (None, "1")]),
        (
            "train/day1/a/1 train/day1/b/2 train/day2/a/3 train/day2/b/4 test/b/5",
            [("train", "a")] * 2 + [("train", "b")] * 2 + [("test", "b")],
        ),
        ("a/1 b/1 more/a/1 more/b/1", [(None, "a"), (None, "a"), (None, "b"), (None, "b")]),
        ("a/1 a_augmented/2 b/3 Aug-B/4", [(None, "a"), (None, "a"), (None, "b"), (None, "b")]),
        ("a_original/1 a_aug/2 b/3", [(None, "a"), (None, "a"), (None, "b")]),
        ("original/a/1 original/b/2 augmented/a_aug/3 augmented/b_aug/4", [(None, "a")] * 2 + [(None, "b")] * 2),
        ("train/a/1 train/a_aug/2 train/b/3 test/a/4", [("train", "a"), ("train", "a"), ("train", "b"), ("test", "a")]),
        ("face/1 face_augmented/2", [(None, "face"), (None, "face_augmented")]),
        ("crop_jul/1 crop_aug/2", [(None, "crop_aug"), (None, "crop_jul")]),
        ("a/1 b/1 no_label/1 Unlabeled/1", [(None, "a"), (None, "b")]),
        ("label/1 no_label/1", [(None, "label"), (None, "no_label")]),
        ("skin_prediction/a/1 skin_prediction/b/unsorted/1", [(None, "a"), (None, "b")]),
        ("mask/1 no_mask/1", [(None, "mask"), (None, "no_mask")]),
        ("a/1_mask b/1", [(None, "a"), (None, "b")]),
        ("a/1 a/1_mask a/1_mask_2 b/1 b/1-seg", [(None, "a"), (None, "b")]),
        ("images/a/1 images/b/1 masks/a/1 masks/b/1", [(None, "a"), (None, "b")]),
        ("cat.0 cat.1 sea_lion_1 sea_lion_2", [(None, "cat")] * 2 + [(None, "sea_lion")] * 2),
        ("train/a.0 train/a.1 train/b.0 train/b.1 test/7", [(None, "a")] * 2 + [(None, "b")] * 2),
        ("n02085620-Chihuahua/1 n02110806-basenji/1", [(None, "Chihuahua"), (None, "basenji")]),
    ],
)
def test_layouts(write, names, expected):
    assert described(load(write(*(f"{name}.png" for name in names.split())))) == expected


@pytest.mark.parametrize(
    ("names", "message", "renamed", "classes"),
    [
        ("train/cat train/dog test/cats test/dog", "'cats', which .* has 'cat'", {"test/cats": "test/cat"}, "cat dog"),
        ("train/a train/b test/0 test/1", "Spell each class alike", {"test/0": "test/a", "test/1": "test/b"}, "a b"),
        ("train/a train/b unseen/a unseen/b", "Rename it to test", {"unseen": "test"}, "a b"),
        ("train/a train/b unseen/a unseen/b", "or train2", {"unseen": "train2"}, "a b"),
        (
            "batch1 batch1/day1 batch2 batch2/day2",
            "like batches",
            {"batch1": "class_1", "batch2": "class_2"},
            "class_1 class_2",
        ),
        ("cat/in cat/out dog/in dog/out", "part1, part2", {"cat": "part1", "dog": "part2"}, "in out"),
        (
            "a/x a/y b/x b/y",
            "either could be",
            {"a/x": "a/part1", "a/y": "a/part2", "b/x": "b/part1", "b/y": "b/part2"},
            "a b",
        ),
    ],
)
def test_doubtful_folders_are_refused_until_they_are_renamed(write, names, message, renamed, classes):
    root = write(*(f"{name}/1.png" for name in names.split()))
    with pytest.raises(InputError, match=message):
        load(root)
    for old, new in renamed.items():
        (root / old).rename(root / new)
    data = load(root)
    assert (data.classes, len(data.names)) == (tuple(classes.split()), 4)


def test_folds_that_each_hold_a_split_are_read_one_at_a_time(write):
    root = write(*(f"fold{n}/{split}/{label}/1.png" for n in "12" for split in ("train", "val") for label in "ab"))
    with pytest.raises(InputError, match="path of one of them"):
        load(root)
    assert load(root / "fold1").split.tolist() == ["train", "train", "validation", "validation"]


@pytest.mark.parametrize("level", ["", "train/"])
def test_a_copy_inside_the_dataset_is_read_once(write, tmp_path, level):
    root = write(*(f"{level}{label}/{n}.png" for label in "ab" for n in range(2)))
    alone = load(root)
    shutil.move(shutil.copytree(root, tmp_path / "copy"), root / "photos")
    data = load(root)
    assert (data.fingerprint, data.names) == (alone.fingerprint, alone.names)
    assert data.skipped[0].reason == f"repeats {level}a/0.png"


def test_masks_in_a_folder_of_their_own_are_told_by_their_look(write):
    root = write("good/0.png", "good/1.png", "crack/2.png")
    (root / "ground_truth").mkdir()
    Image.fromarray(np.tri(30, 40, dtype=np.uint8) * 255).save(root / "ground_truth/2_mask.png")
    data = load(root)
    assert data.classes == ("crack", "good")
    assert [item.reason for item in data.skipped] == ["is the mask of another picture"]


@pytest.mark.parametrize("classes", [("COVID", "Normal"), ("class_1", "class_2")])
def test_masks_that_match_no_picture_are_refused_until_they_are_excluded(write, classes):
    root = write(*(f"{label}/{name}.png" for label in classes for name in ("images/1", "masks/2")))
    with pytest.raises(InputError, match="--exclude 'masks'"):
        load(root)
    data = load(root, exclude="masks")
    assert (data.classes, data.names) == (classes, tuple(f"{label}/images/1.png" for label in classes))


def test_a_class_of_files_without_a_suffix_is_read(pets):
    (pets / "fox").mkdir()
    (pets / "dog/5.png").rename(pets / "fox/5")
    assert load(pets).classes == ("cat", "dog", "fox")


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


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("0.png 1.png", {}, "no class folders"),
        ("train/0.png test/1.png", {}, "no class folders"),
        ("IMG_1.png IMG_2.png DSC_1.png DSC_2.png", {}, "no class folders"),
        ("cat/0.png", {}, "only the class 'cat'"),
        ("train/Cat/0.png train/dog/1.png test/Cat/2.png val/Cat/3.png train2/cat/4.png", {}, "differ only in case"),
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
    trained, new = load(root, 32), load_unlabelled(root, Form((32, 32, 3)))
    assert np.array_equal(new.images, trained.images)
    assert (new.names, new.classes, new.labels.tolist()) == (trained.names, (), [0, 0])
    single = load_unlabelled(root / "a/0.jpg", Form((10, 20, 1)))
    assert (single.names, single.images.shape) == (("0.jpg",), (1, 10, 20, 1))
    with pytest.raises(InputError, match="fitted on a feature table"):
        load_unlabelled(root, Form((4,)))
