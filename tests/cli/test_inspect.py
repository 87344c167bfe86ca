import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from evolab.report.inspection.example_sheet import SIDE


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in ("a/p1-x", "a/p1-y", "a/p2-x", "a/p2-x_flip", "b/p3-x", "b/p4-x"):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 200, (24, 24, 3), np.uint8)).save(f"photos/{name}.png")
    return "photos"


def test_inspect_says_what_was_grouped_and_why(cli, photos):
    printed = cli("inspect", photos)[1]
    assert "2 images were grouped because their names mark them as variants of one file: 1 group\n" in printed
    assert "  a/p2-x.png, a/p2-x_flip.png" in printed
    assert "Related images: none" in cli("inspect", photos, "--no-auto-group")[1]
    own, by_name = json.loads(cli("inspect", photos, "--json", "--group-pattern", r"p\d")[1])["related"]
    assert own["reason"]
    assert own["sets"] == [["a/p1-x.png", "a/p1-y.png"], *by_name["sets"]]


def test_the_example_sheet_shows_the_grouped_images(cli, photos):
    assert cli("inspect", photos, "--examples", "groups.png")[0] == 0
    sheet = Image.open("groups.png").tobytes()

    def shown(name):
        return np.asarray(Image.open(f"photos/{name}.png").resize((SIDE, SIDE)))[SIDE // 2].tobytes() in sheet

    assert [shown(name) for name in ("a/p2-x", "a/p2-x_flip", "b/p3-x")] == [True, True, False]


def test_an_example_sheet_is_refused_where_it_cannot_be_written(cli, photos):
    Path("taken.png").write_text("mine")
    Path("table.csv").write_text("weight,label\n1.5,a\n7,b\n")
    assert "--force" in cli("inspect", photos, "--examples", "taken.png")[1]
    assert Path("taken.png").read_text() == "mine"
    assert "ends in .png" in cli("inspect", photos, "--examples", "groups.pdf")[1]
    assert "no pictures" in cli("inspect", "table.csv", "--examples", "groups.png")[1]
