import numpy as np
import pytest

from evolab.data.audit.findings import audit
from evolab.data.audit.links import components, rows_sharing
from evolab.data.audit.names import variant_links
from evolab.data.audit.subject_names import subject_links
from evolab.data.load import load

HASH, UUID = "9d37e282dff85f7c8fffc4daf3461561", "34e6f08a-ad18-4c98-a8a9-da1b5d2ad0bf"


def groups(names, labels=None, links=variant_links):
    labels = np.zeros(len(names), int) if labels is None else np.array(labels)
    return rows_sharing(components([links(names, labels)], len(names)))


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


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        ("aug_0_17 aug_0_905 aug_3_8881 aug_3_42 aug_4_42", ((0, 1), (2, 3))),
        ("aug_1_17 aug_2_17 aug_1_18 aug_2_18 aug_1_19 aug_2_19", ((0, 1), (2, 3), (4, 5))),
        ("17 aug_1_17 18 aug_1_18 19 aug_2_19", ((0, 1), (2, 3), (4, 5))),
        ("img_3_8881 img_3_42 img_4_905", ()),
    ],
)
def test_the_index_of_keras_is_told_from_the_count_of_a_script(stems, expected):
    assert groups([f"{stem}.jpg" for stem in stems.split()]) == expected


@pytest.mark.parametrize(
    "stems",
    [
        "patient03_slice5 Patient_3_slice6 patient30_slice5",
        "video02_frame008 frame009_video02 video03_frame008",
        "person1_bacteria_2 person1_virus_6 person2_bacteria_3",
        "lesion1_patient_id_4 lesion2_patient_id_4 lesion1_patient_id_5",
        "p003_slide1_0 p003_slide1_1 p004_slide1_0",
        "p003/slide1_0 p003/slide1_1 p004/slide1_0",
        "video_2024-05-01_7 video_2024-05-01_8 video_2024-05-02_7",
        "subject1_video1_0 subject1_video1_1 subject1_video2_0",
    ],
)
def test_names_with_one_subject_are_tied(stems):
    assert groups([f"{stem}.png" for stem in stems.split()], links=subject_links) == ((0, 1),)


@pytest.mark.parametrize(
    ("stems", "labels"),
    [
        ("a/person_1 a/person_2 b/person_1 b/person_2", [0, 0, 1, 1]),
        ("subject1_sad subject1_glad subject2_sad subject2_glad", [0, 0, 1, 1]),
        ("landslide1_a landslide1_b landslide2_a", None),
        ("video_3fa9 video_3bc1 video_4de2", None),
        (" ".join(f"patient{number}_a" for number in range(30)) + " patient0_b", None),
    ],
)
def test_numbers_that_count_files_or_name_a_class_tie_nothing(stems, labels):
    assert groups([f"{stem}.png" for stem in stems.split()], labels, subject_links) == ()


def test_a_subject_is_one_unit_in_all_classes_for_a_reason_of_its_own(write):
    root = write("a/patient1_0.png", "a/patient2_0.png", "b/patient1_1.png", "b/patient3_0.png")
    found = audit(load(root))
    assert found.units.tolist() == [0, 1, 0, 2]
    assert ["patient" in related.reason for related in found.related] == [True]
    assert audit(load(root, auto_group=False)).units.tolist() == [0, 1, 2, 3]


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
