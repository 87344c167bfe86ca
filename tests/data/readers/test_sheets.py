import json

import numpy as np
import openpyxl
import pytest

from evolab.data.dataset import Form
from evolab.data.load import load, load_unlabelled
from evolab.errors import InputError

CLEAN = "path,label\nimg/é0.png,Müller cat\nimg/1.png,Müller cat\nimg/2.png,dog\nimg/3.png,dog\n"
TABLE = "id,width,mass,label\n7,-1.5,1200.25,a\n8,2,30,b\n9,0.125,4000,a\n"
VALUES = [[-1.5, 1200.25], [2, 30], [0.125, 4000]]


@pytest.fixture
def sheet(write):
    root = write("img/é0.png", "img/1.png", "img/2.png", "img/3.png")

    def save(content, name="labels.csv"):
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root / name

    return save


UNTIDY = {
    "semicolons and mark": CLEAN.replace(",", ";").encode("utf-8-sig"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("/", "\\").replace("\n", "\r\n").encode("cp1252"),
    "colour codes": CLEAN.replace("dog", "\x1b[1;31mdog\x1b[0m", 1),
    "colour codes throughout": CLEAN.replace(",", ",\x1b[32m").replace("\n", "\x1b[m\x1b[K\n"),
    "title": "My photos, 2024\n\n" + CLEAN,
    "title over semicolons": "My photos, all of them;\n" + CLEAN.replace(",", ";"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n,\n\n"),
    "spaces": CLEAN.replace(",", " , ").replace("r cat", "r\u00a0cat", 1),
    "header case": CLEAN.replace("path,label", "File Name,CLASS"),
    "unusual headers": CLEAN.replace("path,label", "Bild,Art"),
    "no header": CLEAN.partition("\n")[2],
    "decomposed accents": CLEAN.replace("é", "e\u0301").replace("ü", "u\u0308", 1),
    "path case": CLEAN.replace("img/1.png", "IMG/1.PNG"),
    "bare names": CLEAN.replace("img/", ""),
    "ids": CLEAN.replace("img/", "").replace(".png", "").replace("path", "id"),
    "another machine": CLEAN.replace("img/", "C:\\Users\\me\\img\\"),
    "list with spaces": CLEAN.partition("\n")[2].replace(",", " "),
    "one-hot": "image, dog, Müller cat\né0, 0, 1\n1, 0, 1\n2, 1.0, 0.0\n3, 1, 0\n",
    "upload paths": CLEAN.replace("img/", "/data/upload/3/0a1b2c3d-"),
    "ids and notes": "id,label,note\né0,Müller cat,x\n1,Müller cat,y\n2,dog,\n3,dog,z\n",
    "reordered": "\n".join(["path,label", *CLEAN.splitlines()[:0:-1]]),
}


@pytest.mark.parametrize("kind", UNTIDY)
def test_an_untidy_sheet_equals_the_clean_one(sheet, kind):
    clean, untidy = load(sheet(CLEAN)), load(sheet(UNTIDY[kind], "untidy.txt"))
    assert untidy.classes == ("Müller cat", "dog")
    assert (untidy.fingerprint, untidy.skipped) == (clean.fingerprint, ())


def test_excel_and_the_folder_around_a_sheet(sheet):
    clean = sheet(CLEAN)
    expected = load(clean).fingerprint
    assert load(clean.parent).fingerprint == expected
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    page = book.create_sheet()
    for line in ["A title", "", *CLEAN.splitlines()]:
        page.append(line.split(","))
    book.save(clean.with_suffix(".xlsx"))
    assert load(clean.with_suffix(".xlsx")).fingerprint == expected


def test_named_columns_give_split_and_groups(sheet):
    file = sheet("f,k,part,who\nimg/1.png,NA,Train,p\nimg/2.png,None,train,q\nimg/3.png,NA,TEST,p\n")
    data = load(file, path_column="f", label_column="K", split_column="part", group_column="who")
    assert data.classes == ("NA", "None")
    assert (data.split.tolist(), data.groups.tolist()) == (["train", "train", "test"], [0, 1, 0])
    with pytest.raises(InputError, match="Did you mean 'part'"):
        load(file, split_column="parts")


def test_missing_files_and_labels_are_named_and_never_replaced(sheet):
    file = sheet(CLEAN + "other/1.png,dog\nimg/2.png,\n,dog\n/far/away/x/9.png,dog\n")
    assert {item.name: item.reason for item in load(file).skipped} == {
        "other/1.png": "does not exist",
        "img/2.png": "has no label",
        "line 8": "has no path",
        "x/9.png": "does not exist",
    }


def test_absolute_paths_become_relative_names(sheet):
    root = sheet(CLEAN).parent
    assert load(sheet(CLEAN.replace("img/", f"{root}/img/"))).names == load(sheet(CLEAN)).names


def test_bare_names_that_fit_two_folders_are_refused(sheet, write):
    write("small/é0.png", "small/1.png", "small/2.png", "small/3.png")
    with pytest.raises(InputError, match=r"could be those in .* --exclude 'small'"):
        load(sheet(UNTIDY["bare names"]))
    assert load(sheet(UNTIDY["bare names"]), exclude="small").fingerprint == load(sheet(CLEAN)).fingerprint


def test_json_forms_equal_the_sheet(sheet):
    rows = [line.split(",") for line in CLEAN.splitlines()[1:]]

    def task(path, label):
        answer = {"result": [{"from_name": "animal", "value": {"choices": [label]}}]}
        withdrawn = {"was_cancelled": True, "result": [{"from_name": "animal", "value": {"choices": ["fox"]}}]}
        return {"data": {"image": path}, "annotations": [answer, withdrawn]}

    forms = {
        "metadata.jsonl": "\n".join(json.dumps({"file_name": path, "label": [label]}) for path, label in rows),
        "map.json": json.dumps(dict(rows)),
        "label_studio.json": json.dumps([task(*row) for row in rows]),
    }
    assert {load(sheet(text, name)).fingerprint for name, text in forms.items()} == {load(sheet(CLEAN)).fingerprint}
    with pytest.raises(InputError, match="one object an image"):
        load(sheet('{"images": [], "annotations": []}', "coco.json"))


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("is_valid", "False False False True", "train train train validation"),
        ("is_train", "1 1 1 0", "train train train test"),
        ("Usage", "Training Training Training PublicTest", "train train train test"),
        ("is_valid", "True True True False", ""),
    ],
)
def test_a_split_column_is_told_by_its_cells(sheet, header, cells, expected):
    lines = map(",".join, zip(CLEAN.splitlines(), [header, *cells.split()], strict=True))
    split = load(sheet("\n".join(lines))).split
    assert " ".join([] if split is None else split) == expected


def test_folders_in_the_paths_give_the_split_unless_they_are_the_classes(sheet, write):
    write("train/0.png", "train/1.png", "test/2.png")
    assert load(sheet("path,label\ntrain/0.png,a\ntrain/1.png,b\ntest/2.png,a\n")).split[-1] == "test"
    assert load(sheet("path,label\ntrain/0.png,train\ntest/2.png,test\n")).split is None


@pytest.mark.parametrize("cell", ["a b", '"a,b"', "a|c", "\"['a', 'b']\"", '"{""choices"": [""a"", ""b""]}"'])
def test_several_labels_in_a_cell_are_refused_until_they_are_joined(sheet, cell):
    text = "path,label\nimg/1.png,a\nimg/2.png,b\nimg/3.png,{}\n"
    with pytest.raises(InputError, match=r"Line 4 .* several labels .* 'a\+[bc]'"):
        load(sheet(text.format(cell)))
    assert load(sheet(text.format("a+b"))).classes == ("a", "a+b", "b")


def test_a_label_y_is_not_taken_for_the_header(sheet):
    assert load(sheet("id,smiles\n1,n\n2,y\n3,n\n")).labels.tolist() == [0, 0, 1]


def test_class_names_may_share_words(sheet):
    assert (
        len(load(sheet('path,label\nimg/1.png,shark\nimg/2.png,tiger shark\nimg/3.png,"shark, white"\n')).classes) == 3
    )


@pytest.mark.parametrize(("last", "message"), [("1,1", "Line 4 .* several labels, a and b"), ("0,0", "in none of")])
def test_columns_that_are_not_one_hot_are_read_one_at_a_time(sheet, last, message):
    file = sheet(f"path,a,b\nimg/1.png,1,0\nimg/2.png,0,1\nimg/3.png,{last}\n")
    with pytest.raises(InputError, match=f"{message}.* --label-column 'a'"):
        load(file)
    assert load(file, label_column="a").classes == ("0", "1")


def test_a_stray_cell_among_one_hot_columns_is_named(sheet):
    with pytest.raises(InputError, match=r"Line 12 .* 'n/a' in the column 'c'"):
        load(sheet("path,a,b,c\n" + "img/1.png,1,0,0\nimg/2.png,0,1e0,0\n" * 5 + "img/3.png,0,0,n/a\n"))


def test_a_row_for_each_label_is_refused(sheet):
    with pytest.raises(InputError, match="Keep one row an image"):
        load(sheet(CLEAN + "img/1.png,indoor\nimg/2.png,indoor\nimg/3.png,outdoor\n"))


def test_pixels_in_a_cell(sheet):
    pictures = np.arange(128).reshape(2, 8, 8, 1)
    cells = [" ".join(map(str, picture.ravel())) for picture in pictures]
    data = load(sheet(f"emotion,pixels\n1,{cells[0]}\n0,{cells[1]}\n"))
    assert (data.images.tolist(), data.labels.tolist()) == (pictures.tolist(), [1, 0])
    with pytest.raises(InputError, match="pixels on line 3"):
        load(sheet(f"emotion,pixels\n1,{cells[0]}\n0,{cells[1]} 7\n"))


def test_a_folder_of_feature_tables_has_its_split_in_their_names(tmp_path):
    (root := tmp_path / "tables").mkdir()
    for name, text in {
        "train": TABLE,
        "val": "id,width,mass,label\n1,5,6,b\n",
        "test": "id,width,mass\n2,7,8\n",
    }.items():
        (root / f"{name}.csv").write_text(text)
    data = load(root)
    assert (data.images.tolist(), data.split.tolist()) == ([*VALUES, [5, 6]], ["train"] * 3 + ["validation"])


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", ";").replace(".", ",").replace("1200", "1.200").replace("4000", "4.000"),
        TABLE.replace("1200.25", '"1,200.25"').replace("-1.5", "(1.5)").replace("4000", "4e3"),
        TABLE.replace("-", "−").replace("1200", "1\u202f200").replace("id", "", 1),
    ],
)
def test_feature_tables_in_any_spelling(sheet, content):
    data = load(sheet(content))
    assert (data.columns, data.names, data.labels.tolist()) == (("width", "mass"), ("7", "8", "9"), [0, 1, 0])
    assert data.images.dtype == np.float32
    assert data.images.tolist() == VALUES


def test_text_columns_and_incomplete_rows_are_named(sheet):
    data = load(sheet("w,note,label\n1,hi,a\nn/a,,a\n3,so,b\n1e99,x,b\n"))
    assert data.images.tolist() == [[1], [3]]
    assert [item.name for item in data.skipped] == ["column note", "row 2", "row 4"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "no rows"),
        ("x,y,kind\n1,2,a\n", "--label-column"),
        ("w;label\n1,234;a\n2;b\n", "'1,234' on line 2"),
        ("w;label\n1.234;a\n2;b\n", "'1.234' on line 2"),
        ("w;label\n1,5;a\n2.5;b\n", "one decimal mark"),
        ("w,label\n1,a\n2,b\nabout 3,b\n", "Line 4 .* 'about 3'"),
        ("w,w,label\n1,2,a\n", "Two columns"),
        (CLEAN + "img/1.png,cat,black\n", "Line 6 .* 3 cells"),
        (CLEAN.replace("dog", '"dog', 1), "open quote"),
        (CLEAN.replace("dog", "Dog", 1), "differ only in case"),
        (CLEAN.replace(".png", ".jpg"), "were not found"),
        ("path,label,split\nimg/1.png,a,spare\n", "Line 2 .* 'spare'"),
    ],
)
def test_a_doubtful_sheet_gets_a_message(sheet, content, message):
    with pytest.raises(InputError, match=message):
        load(sheet(content))


def test_new_rows_are_matched_by_column_name(sheet):
    file = sheet("Mass,extra,width\n30,5,2\n")
    assert load_unlabelled(file, Form((2,), ("width", "mass"))).images.tolist() == [[2, 30]]
    with pytest.raises(InputError, match="column 'depth'"):
        load_unlabelled(file, Form((2,), ("width", "depth")))


def test_new_images_keep_the_order_of_their_sheet(sheet):
    assert load_unlabelled(sheet("img/3.png\nimg/1.png\n"), Form((8, 8, 3))).names == ("img/3.png", "img/1.png")


@pytest.mark.parametrize("padding", ["", "\n"])  # only an even number of bytes can pass for UTF-16
@pytest.mark.parametrize(
    ("cell", "label"),
    [("\x1b[31mcat\x1b[0m", "cat"), ("\x1b[31mcat\x1b(B\x1b[m", "cat"), ("\x1b\x07cat", "\x1b\x07cat")],
)
def test_control_characters_do_not_hide_the_rows(sheet, cell, label, padding):
    data = load(sheet(f"path,label\nimg/1.png,{cell}\nimg/2.png,{cell}\nimg/3.png,dog\n{padding}"))
    assert data.classes == (label, "dog")
