import numpy as np
import pytest

from evolab.data.audit.findings import audit
from evolab.data.audit.links import components, rows_sharing
from evolab.data.audit.names import variant_links
from evolab.data.load import load

HASH, UUID = "9d37e282dff85f7c8fffc4daf3461561", "34e6f08a-ad18-4c98-a8a9-da1b5d2ad0bf"


def groups(names, labels=None):
    labels = np.zeros(len(names), int) if labels is None else np.array(labels)
    return rows_sharing(components([variant_links(names, labels)], len(names)))


@pytest.mark.parametrize(
    "names",
    [
        (f"train/rex_jpg.rf.{HASH}.jpg", f"valid/rex_jpg.rf.{HASH[::-1]}.jpg"),
        ("rex.jpg", f"rex_jpg.rf.{HASH}_jpg.rf.{HASH[::-1]}.jpg"),
        ("dog/rex.JPG", f"dog/output/dog_original_rex.JPG_{UUID}.JPG"),
        ("rex.jpg", "rex_0_8881.jpeg"),
        ("IMG_7_0_12.jpeg", "IMG_7_0_8881.jpeg"),
        ("_17_123456.png", "_17_99.png"),
        ("rex.jpg", "rex_flip.png"),
        ("rex.jpg", "rex - Copy.jpg"),
        ("12_aug3.jpg", "12_aug_4.jpg"),
        ("rex.jpg", "aug_2_rex.jpg"),
        ("rex.jpg", "rex.jpg_hflip_rot-15.jpg"),
    ],
)
def test_variants_of_one_file_are_tied(names):
    assert groups([*names, "other.jpg"]) == ((0, 1),)


@pytest.mark.parametrize(
    "names",
    [
        ["train/1.jpg", "test/1.jpg"],
        ["cat.jpg", "cat (1).jpg", "cat_2.jpg"],
        ["coffee_dark_1.jpg", "coffee_dark_2.jpg"],
        ["aug_0_17.jpeg", "aug_0_8881.jpeg"],
        ["car.jpg", "carrot.jpg"],
        [f"batch1_aug_{number}.jpg" for number in range(20)],
    ],
)
def test_ordinary_names_tie_nothing(names):
    assert groups(names) == ()


def test_a_variant_joins_the_original_of_its_own_class_and_folder():
    names = ["train/a/1.jpg", "train/a/1_flip.jpg", "test/a/1.jpg", "train/b/1.jpg", "train/b/1_flip.jpg"]
    assert groups(names, [0, 0, 0, 1, 1]) == ((0, 1), (3, 4))


def test_the_cached_audit_follows_names_and_the_option(write):
    root = write(*(f"{split}/{label}/{split}{n}.png" for split in ("train", "test") for label in "ab" for n in (1, 2)))
    before = load(root)
    assert audit(before).related == ()
    (root / "test/a/test2.png").rename(root / "test/a/train1_flip.png")
    after = load(root)
    assert after.fingerprint == before.fingerprint
    found = audit(after)
    (related,) = found.related
    assert "names" in related.reason
    assert [{after.names[row] for row in rows} for rows in related.sets] == [
        {"train/a/train1.png", "test/a/train1_flip.png"}
    ]
    assert [after.names[row] for row in found.leaked] == ["test/a/train1_flip.png"]
    assert audit(load(root, auto_group=False)).units.tolist() == list(range(8))
