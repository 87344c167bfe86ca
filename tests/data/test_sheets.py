import numpy as np
import openpyxl
import pytest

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
    "reordered": "\n".join(["path,label", *CLEAN.splitlines()[:0:-1]]),
}


@pytest.mark.parametrize("kind", UNTIDY)
def test_an_untidy_sheet_equals_the_clean_one(sheet, kind):
    clean, untidy = load(sheet(CLEAN)), load(sheet(UNTIDY[kind], "untidy.csv"))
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
    file = sheet("f,k,part,who\nimg/1.png,NA,Train,p\nimg/2.png,None,train,\nimg/3.png,NA,TEST,p\n")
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
    with pytest.raises(InputError, match="could be those in"):
        load(sheet(UNTIDY["bare names"]))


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
        ("path,label,split\nimg/1.png,a,holdout\n", "Line 2 .* 'holdout'"),
    ],
)
def test_a_doubtful_sheet_gets_a_message(sheet, content, message):
    with pytest.raises(InputError, match=message):
        load(sheet(content))


def test_new_rows_are_matched_by_column_name(sheet):
    file = sheet("Mass,extra,width\n30,5,2\n")
    assert load_unlabelled(file, (2,), ("width", "mass")).images.tolist() == [[2, 30]]
    with pytest.raises(InputError, match="column 'depth'"):
        load_unlabelled(file, (2,), ("width", "depth"))


def test_new_images_keep_the_order_of_their_sheet(sheet):
    assert load_unlabelled(sheet("img/3.png\nimg/1.png\n"), (8, 8, 3)).names == ("img/3.png", "img/1.png")
