import openpyxl
import pandas as pd
import pytest

from evolab.data.dataset import Form
from evolab.data.load import load, load_unlabelled
from evolab.errors import InputError


@pytest.fixture(params=["csv", "parquet", "pictures"])
def table(request, tmp_path, write):
    """Saves six rows with these further columns, as a feature table or a sheet of paths. "_" is a blank cell."""

    def save(**cells):
        frame = pd.DataFrame({name: [None if c == "_" else c for c in text.split()] for name, text in cells.items()})
        frame["label"] = list("aaabbb")
        if request.param == "pictures":
            frame["path"] = [f"{row}.png" for row in range(6)]
            file = write(*frame["path"]) / "labels.csv"
        else:
            frame["mass"] = [3.5, 1, 4, 1.5, 9, 2]
            file = tmp_path / f"table.{request.param}"
        (frame.to_parquet if request.param == "parquet" else frame.to_csv)(file, index=False)
        return file

    return save


@pytest.mark.parametrize(
    "header", ["lesion_id", "Patient", "Subject No.", "videoName", "StudyInstanceUID", "MRN", "pid"]
)
def test_a_column_that_names_a_unit_is_the_group(table, header):
    file = table(**{header: "7 7 8 9 9 8"})
    data = load(file)
    assert data.groups.tolist() == [0, 0, 1, 2, 2, 1]
    assert data.grouped_by == f"they share a value in the column {header!r}"
    ungrouped = load(file, auto_group=False)
    assert (ungrouped.groups, ungrouped.grouped_by) == (None, "")
    assert header not in data.columns + ungrouped.columns


@pytest.mark.parametrize(
    "cells",
    [{"patient_age": "7 7 8 9 9 8"}, {"lesion": "0 0 1 1 0 1"}, {"patient": "1 2 3 4 5 6"}, {"video": "v v v v v v"}],
)
def test_other_columns_give_no_groups(table, cells):
    assert load(table(**cells)).groups is None


def test_all_group_columns_hold_whatever_the_case_of_their_ids(table):
    file = table(video="u v v w x y", patient_id="P1 p1 P2 P3 P4 p4", site="m n o o q r")
    assert load(file).groups.tolist() == [0, 0, 0, 1, 2, 2]
    assert load(file, group_column="site").groups.tolist() == [0, 0, 0, 0, 1, 1]
    assert load(file, group_column="site", auto_group=False).groups.tolist() == [0, 1, 2, 2, 3, 4]


@pytest.mark.parametrize("header", ["group", "patient"])
def test_spellings_of_one_number_are_one_group(table, header):
    data = load(table(**{header: "7 7.0 007 70 7.1 7.10"}), lots=True)
    assert data.groups.tolist() == [0, 0, 0, 1, 2, 3]
    assert len(set(data.lots[:3])) == 1


@pytest.mark.parametrize("header", ["group", "patient"])
def test_blanks_under_a_value_are_filled_like_merged_cells(table, header):
    assert load(table(**{header: "p _ _ q r _"})).groups.tolist() == [0, 0, 0, 1, 2, 2]


def test_merged_cells_of_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["patient", "mass", "label"], [5, 3, "a"], [5, 1, "a"], [6, 4, "b"], [6, 2, "b"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("A4:A5")
    book.save(tmp_path / "table.xlsx")
    assert load(tmp_path / "table.xlsx").groups.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("cells", ["p p _ q q r", "_ p _ q _ r"])
def test_other_blanks_are_refused_unless_a_wider_column_gives_a_group(table, cells):
    with pytest.raises(InputError, match=r"no value in the column 'lesion_id'.* --no-auto-group"):
        load(table(lesion_id=cells))
    assert load(table(lesion_id=cells), auto_group=False).groups is None
    assert load(table(lesion_id=cells, patient="u u u v v w")).groups.tolist() == [0, 0, 0, 1, 1, 2]


def test_a_model_that_was_fitted_on_an_id_still_finds_it(tmp_path):
    (tmp_path / "new.csv").write_text("patient_id,mass\n4,2\n")
    assert load_unlabelled(tmp_path / "new.csv", Form((2,), ("patient_id", "mass"))).images.tolist() == [[4, 2]]


def test_a_lot_follows_from_the_group_alone(table):
    first = load(table(patient="P p q r s t", video="a b c d e f"), lots=True).lots
    second = load(table(patient="q P x y z w", video="g g h h i i"), lots=True).lots
    assert (first[0], first[1], first[2]) == (second[1], second[1], second[0])
    assert len(set(first)) == 5


@pytest.mark.parametrize("pattern", [r"^(p\d+)_\d", r"(?i)p\d+"])
def test_a_pattern_groups_the_names_that_it_matches(write, pattern):
    root = write("p9/p1_0.png", "p9/p1_1.png", "p9/x.png", "q/p1_2.png", "q/p2_0.png", "q/y.png")
    data = load(root, group_pattern=pattern, auto_group=False)
    assert data.groups.tolist() == [0, 0, 1, 0, 2, 3]
    assert data.grouped_by.endswith(f"'{pattern}' (it does not match 2 of the 6 names)")


@pytest.mark.parametrize("pattern", [r"P\d+", r"^\w/([^/]+)/"])
def test_a_pattern_that_few_names_match_is_searched_in_the_paths(write, pattern):
    root = write("a/P003/0.png", "a/P003/P1.png", "a/P004/0.png", "b/P003/0.png", "b/P005/0.png", "b/P006/0.png")
    data = load(root, group_pattern=pattern)
    assert data.groups.tolist() == [0, 0, 1, 0, 2, 3]
    assert data.grouped_by == f"their paths give the same match of the pattern '{pattern}'"


@pytest.mark.parametrize(("pattern", "message"), [("fox", "matches no file's name"), ("*_a", "not a regular")])
def test_a_useless_group_pattern_is_refused(pets, pattern, message):
    with pytest.raises(InputError, match=message):
        load(pets, group_pattern=pattern)


def test_a_folder_for_each_patient_is_a_group_unless_it_is_the_class(write):
    root = write("patient1/0/a.png", "patient1/1/b.png", "patient2/0/c.png", "patient2/1/d.png")
    assert (load(root).classes, load(root).groups.tolist()) == (("0", "1"), [0, 1, 0, 1])
    assert load(root, auto_group=False).groups is None
    assert load(write("subject1/a.png", "subject1/b.png", "subject2/c.png", root="faces")).groups is None
