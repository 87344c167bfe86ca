import numpy as np
import pytest
from openpyxl import Workbook

from evolab.errors import InputError
from evolab.study.definition.declarations import IMPORTED
from evolab.study.definition.specs import Spec
from evolab.study.external.imported import importer
from evolab.study.trial import Task

SHEET = "fit,row,p0,p1\nfitb,7,0.5,0.5\nfita,1204,0.125,0.875\nfita,7,1,0\nfita,3,0.25,0.75\n"
EXPECTED = [[1, 0], [0.25, 0.75], [0.125, 0.875], [1, 0]]


def read(file, rows=(7, 3, 1204, 7)):
    task = Task("key", Spec(IMPORTED, {"path": str(file)}), np.arange(0), np.array(rows), 0, {})
    return importer(2)(task, "fita").probabilities.tolist()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SHEET, "utf-8"),
        (SHEET.replace(",", ";").replace(".", ","), "utf-8-sig"),
        (SHEET.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        ("Prédictions, version 2\n\n" + SHEET.replace("fit,row,p0", " Fit ,ROW,P_0"), "cp1252"),
        (SHEET + SHEET, "utf-8"),
        ("p1,path,row,fit,p0\n0,a.jpg,7.0,fita,1\n7.5e-1,b.jpg,3,fita,.25\n0.875,c.jpg,1204,fita,0.125", "utf-8"),
    ],
)
def test_a_sheet_gives_the_same_predictions_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "mine.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path / "mine.csv") == EXPECTED


def test_a_workbook_does_too(tmp_path):
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for line in SHEET.splitlines():
        sheet.append([float(cell) if cell[0].isdigit() else cell for cell in line.split(",")])
    book.save(tmp_path / "mine.xlsx")
    assert read(tmp_path / "mine.xlsx") == EXPECTED


@pytest.mark.parametrize("mark", ".,")
def test_a_sheet_of_many_blocks_keeps_every_value(tmp_path, mark):
    shares = np.random.default_rng(0).random(5000)
    lines = [f"fita;{row};{share};{1 - share}".replace(".", mark) for row, share in enumerate(shares.tolist())]
    (tmp_path / "mine.csv").write_text("\n".join(["fit;row;p0;p1", *reversed(lines)]))
    assert read(tmp_path / "mine.csv", range(5000)) == np.c_[shares, 1 - shares].astype(np.float32).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "mine.csv is empty"),
        ("fit,row,p0,p1\n", "mine.csv has a header but no rows"),
        ("fit,row,p0\nfita,7,1\n", "lacks the columns p1"),
        ("fit,row,p0,p1,P1\nfita,7,1,0,0\n", "Two columns of mine.csv are called 'p1'"),
        (SHEET + "fita,8,half,0.5\n", "Line 6 of mine.csv needs a probability in the column 'p0'"),
        (SHEET + "fita,8,0.5\n", "Line 6 of mine.csv needs a probability in the column 'p1'"),
        (SHEET + ",8,0.5,0.5\n", "Line 6 of mine.csv needs a fit's id"),
        (SHEET + "fita,8.5,0.5,0.5\n", "Line 6 of mine.csv needs a whole number in the column 'row'"),
        (SHEET + 'fita,8,"0,5",0.5\n', "Use one decimal mark throughout"),
        (SHEET + "fita,7,0,1\n", "row 7 of fit fita twice, with different probabilities, on lines 4 and 6"),
        (SHEET.replace("1204", "1205"), "lacks row 1204 of fit fita"),
        (SHEET.replace("fita", "fitc"), "lacks row 7 of fit fita"),
        (SHEET.replace("0.75", "7.5"), "row 3 of fit fita is not probabilities"),
    ],
)
def test_a_bad_sheet_is_refused_with_the_place_and_the_cause(tmp_path, text, message):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "mine.csv")
