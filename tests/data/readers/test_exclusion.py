import pytest

from evolab.data.dataset import Form
from evolab.data.load import load, load_unlabelled
from evolab.errors import InputError

NAMES = ("a/1.png", "a/2_small.png", "a/old/3.png", "b/4.png", "b/bold.png", "old/6.png")


@pytest.mark.parametrize(
    ("patterns", "gone"),
    [
        ("*_small.png", [1]),
        ("old", [2, 5]),
        ("**/old/", [2, 5]),
        ("./old", [5]),
        (["a/old/*", "4.png"], [2, 3]),
    ],
)
def test_patterns_match_files_and_folders_in_folders_sheets_and_new_data(write, tmp_path, patterns, gone):
    root = write(*NAMES)
    kept = tuple(name for row, name in enumerate(NAMES) if row not in gone)
    assert load(root).names == NAMES
    assert load(root, exclude=patterns).names == kept
    assert load_unlabelled(root, Form((8, 8, 3)), exclude=patterns).names == kept
    (root / "all.csv").write_text("\n".join(f"{name},{name[0]}" for name in NAMES))
    assert load(root / "all.csv", exclude=patterns).names == kept


def test_an_excluded_folder_has_no_say_in_the_layout(write):
    data = load(write("train/a/1.png", "train/b/2.png", "unseen/a/3.png", "unseen/b/4.png"), exclude="unseen")
    assert data.classes == ("a", "b")
    assert [(item.name, item.reason) for item in data.skipped] == [
        ("unseen", "is excluded, and matches 2 of the dataset's paths")
    ]


@pytest.mark.parametrize(
    ("patterns", "message"), [("*.jpg", "matches no path .* 'cat/0.png'"), (3, "must be"), ("", "must be")]
)
def test_a_useless_pattern_is_refused(pets, patterns, message):
    with pytest.raises(InputError, match=message):
        load(pets, exclude=patterns)
