import pytest

from evolab.data.load import load
from evolab.errors import InputError

CLASS_FOLDERS = "cat/p cat/q dog/r dog/s"
BY_FOLDER = "p:cat q:cat r:dog s:dog"


@pytest.fixture
def folder(write):
    def make(pictures, sheets):
        root = write(*(f"{name}.png" for name in pictures.split()))
        for name, text in sheets.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text.replace("; ", "\n"))
        return root

    return make


def described(data):
    """Each picture's stem and label, and its split if it is held out."""
    split = ["train"] * len(data.names) if data.split is None else data.split
    rows = zip(data.names, data.labels, split, strict=True)
    words = (f"{name.rpartition('/')[2][:-4]}:{data.classes[label]}:{part}" for name, label, part in rows)
    return " ".join(sorted(word.removesuffix(":train") for word in words))


LAYOUTS = {
    "batches": ("may/p may/q june/r june/s", {"a.csv": "image_id,dx; p,x; q,y; r,x; s,y"}, "p:x q:y r:x s:y"),
    "doubtful levels": ("u/v/p u/w/q z/v/r z/w/s", {"a.csv": "id,label; p,x; q,y; r,x; s,y"}, "p:x q:y r:x s:y"),
    "a sheet in each split": (
        "train/p train/q test/p test/q",
        {"train/m.csv": "file,label; p.png,x; q.png,y", "test/m.csv": "file,label; p.png,y"},
        "p:x p:y:test q:y",
    ),
    "a competition": (
        "train_images/p train_images/q test_images/p test_images/q",
        {"train.csv": "code,level; p,1; q,2", "sample_submission.csv": "code,level; p,0; q,0"},
        "p:1 q:2",
    ),
    "lists with labels": (
        "i/p i/q i/r i/s",
        {"train.txt": "p.png 0; q.png 1", "val.txt": "r.png 1"},
        "p:0 q:1 r:1:validation",
    ),
    "lists of a split": (
        CLASS_FOLDERS,
        {"m/train.txt": "cat/p; dog/r; dog/s", "m/test.txt": "cat/q"},
        "p:cat q:cat:test r:dog s:dog",
    ),
    "a list of the test images": (CLASS_FOLDERS, {"test.txt": "cat/q.png"}, "p:cat q:cat:test r:dog s:dog"),
    "a sheet for one split": (
        "train/cat/p train/dog/q val/images/r test/images/s",
        {"val/val_annotations.txt": "r.png\tdog\t0\t9", "train/cat/boxes.txt": "p.png\t0\t9"},
        "p:cat q:dog r:dog:validation",
    ),
    "numbers for the test images too": (
        "train/cat/p train/dog/q test/r",
        {"train.csv": "path,ClassId; train/cat/p.png,1; train/dog/q.png,0", "test.csv": "path,ClassId; test/r.png,0"},
        "p:cat q:dog r:dog:test",
    ),
    "ids and labels of several words": (
        "p q r s",
        {"trainval.txt": "p a b; q c", "test.txt": "r c"},
        "p:a b q:c r:c:test",
    ),
    "a sheet called labels": (CLASS_FOLDERS, {"labels.csv": "file,kind,fold; p,x,0; q,y,1; r,x,1"}, "p:x q:y r:x"),
    "a correction": (CLASS_FOLDERS, {"fixed.csv": "path,label; cat/q.png,dog"}, "p:cat q:dog r:dog s:dog"),
    "numbered classes": (CLASS_FOLDERS, {"all.txt": "cat/p.png 1; cat/q.png 1; dog/r.png 0"}, BY_FOLDER),
    "credits": (CLASS_FOLDERS, {"a.csv": "file,author; p.png,A; q.png,B; r.png,A; s.png,B"}, BY_FOLDER),
    "scores": (CLASS_FOLDERS, {"a.txt": "p.png 0.5; q.png 0.25; r.png 0.5; s.png 0.75"}, BY_FOLDER),
    "notes": (CLASS_FOLDERS, {"README.txt": 'Photos, "mine; of 2020', "a.json": "{", "empty.csv": ""}, BY_FOLDER),
    "evolab's own predictions": (
        CLASS_FOLDERS,
        {"labels.csv": "path,label,confidence,problem; cat/p.png,dog,0.9,; cat/q.png,cat,0.9,"},
        BY_FOLDER,
    ),
}


@pytest.mark.parametrize("kind", LAYOUTS)
def test_sheets_and_folders_are_read_together(folder, kind):
    pictures, sheets, expected = LAYOUTS[kind]
    assert described(load(folder(pictures, sheets))) == expected


def test_what_a_sheet_overrules_or_lacks_is_named(folder):
    root = folder("may/p may/q june/r june/s", {"a.csv": "path,label; may/p.png,x; may/q.png,y; june/r.png,x; t.png,y"})
    assert {item.name: item.reason for item in load(root).skipped} == {
        "the names of the folders": "are not the classes, since the labels are in a.csv",
        "june/s.png": "is not listed in a.csv",
        "t.png": "does not exist",
    }


def test_a_sheet_gives_groups_to_class_folders(folder):
    data = load(folder(CLASS_FOLDERS, {"who.csv": "file,patient; p.png,7; q.png,8; r.png,7; s.png,9"}))
    assert (described(data), data.groups.tolist()) == (BY_FOLDER, [0, 1, 0, 2])


def test_a_sheet_of_other_classes_for_a_few_images_is_refused(folder):
    root = folder(f"{CLASS_FOLDERS} dog/t", {"light.csv": "path,label; cat/p.png,dark; dog/r.png,bright"})
    with pytest.raises(InputError, match="only 2 of the 5 images"):
        load(root)
    assert load(root, exclude="light.csv").classes == ("cat", "dog")
    assert load(root / "light.csv").classes == ("bright", "dark")


def test_sheets_that_disagree_are_refused(folder):
    root = folder("p q r s", {"a.csv": "path,label; p.png,x; q.png,y", "b.csv": "path,label; p.png,y"})
    with pytest.raises(InputError, match=r"'x' in a\.csv but 'y' in b\.csv.* --exclude 'b\.csv'"):
        load(root)
    assert described(load(root, exclude="b.csv")) == "p:x q:y"


def test_an_unusual_label_column_can_be_named_for_a_folder(folder):
    root = folder("p q r s", {"train.csv": "id,kind,note; p,x,a; q,y,b", "test.csv": "id,note; r,c"})
    with pytest.raises(InputError, match="--label-column"):
        load(root)
    assert described(load(root, label_column="kind")) == "p:x q:y"
