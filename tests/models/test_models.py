import csv
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from PIL import Image

import evolab
from evolab.models.codec import Decoder, Encoder
from tests.small import small

pytestmark = pytest.mark.usefixtures("project")
CLASSES = ["=cmd()", "-1+1", "柴犬"]


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts["model.json"] = change(parts["model.json"].decode()).encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_from_folders_to_a_csv_that_runs_no_formula(cli, stripes):
    for row, (image, label) in enumerate(zip(*stripes, strict=True)):
        path = Path(f"photos/{CLASSES[label]}/{row}.png" if row < 57 else f"new/@{row}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((16, 16) if row < 57 else (48, 40)).save(path)
    Path("new/broken.jpg").write_text("not a picture")
    assert cli("fit", "photos", "--learner", "random_forest+xgboost", "--out", "m")[0] == 0
    status, printed = cli("predict", "m", "new", "--out", "labels.csv")
    assert (status, "broken.jpg" in printed) == (0, True)
    with Path("labels.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["path"], row["label"]) for row in rows] == [
        ("'@57.png", "'=cmd()"),
        ("'@58.png", "'-1+1"),
        ("'@59.png", "柴犬"),
        ("broken.jpg", ""),
    ]
    assert rows[3]["problem"]
    assert cli("predict", "m", "new", "--out", "labels.csv")[0] == 2


@pytest.mark.parametrize("fitted_by", ["random_forest", "stacking", "python"])
def test_a_tables_columns_are_matched_by_name_and_its_rows_keep_their_places(cli, fitted_by):
    table = pd.DataFrame({"a": np.arange(40) * 2, "b": np.arange(40) % 3, "label": ["low"] * 20 + ["high"] * 20})
    table.to_csv("table.csv", index=False)
    Path("new.csv").write_text("b,a\n0,0\n1,\n0,78")
    if fitted_by == "python":
        evolab.save_model(evolab.learner("random_forest", n_estimators=9).fit(table[["a", "b"]], table.label), "m")
        assert evolab.load_model("m").score(table[["a", "b"]], table.label) > 0.9
    else:
        cli("fit", "table.csv", "--learner", fitted_by, "--out", "m")
    cli("predict", "m", "new.csv", "--out", "labels.csv")
    assert pd.read_csv("labels.csv").label.fillna("").tolist() == ["low", "", "high"]


def test_a_model_holds_its_backbone(stripes, tiny_backbone):
    backbone = shutil.copytree(tiny_backbone, "backbone")
    members = [small("transfer", backbone), small("random_forest").set_params(features=backbone, size=16)]
    model = evolab.learner("voting", members=members, random_state=0).fit(*stripes)
    expected = model.predict_proba(stripes[0])
    evolab.save_model(model, "m")
    shutil.rmtree(backbone)
    np.testing.assert_array_equal(evolab.load_model("m").predict_proba(stripes[0]), expected)
    assert {Path(name).suffix for name in zipfile.ZipFile("m").namelist()} == {".json", ".safetensors"}


def test_foreign_code_is_imported_only_when_trusted(stripes, monkeypatch):
    Path("saved_plugin.py").write_text("from sklearn.naive_bayes import GaussianNB\nclass Mine(GaussianNB): pass")
    monkeypatch.syspath_prepend(".")
    evolab.save_model(evolab.learner("saved_plugin:Mine").fit(*stripes), "m")
    with pytest.raises(evolab.InputError, match=r"--trust saved_plugin\.Mine"):
        evolab.load_model("m")
    assert evolab.load_model("m", trust=["saved_plugin.Mine"]).score(*stripes) == 1
    monkeypatch.setitem(sys.modules, "saved_plugin", None)
    with pytest.raises(evolab.InputError, match=r"cannot be imported here .*saved_plugin"):
        evolab.load_model("m", trust=["saved_plugin.Mine"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"small"', '"os:system"', "--trust os:system"),
        ('"small"', '"os:system; echo $HOME"', r"--trust 'os:system; echo \$HOME'$"),
        ('"class": "CNN"', '"class": "subprocess:Popen"', "not an evolab model"),
        ('"format": 2', '"format": 3', "Upgrade evolab"),
    ],
)
def test_a_file_cannot_name_code_to_run(stripes, old, new, message):
    evolab.save_model(small("cnn").set_params(epochs=1).fit(*stripes), "m")
    rewrite("m", lambda text: text.replace(old, new))
    with pytest.raises(evolab.InputError, match=message):
        evolab.load_model("m")


@pytest.mark.parametrize(
    ("array", "place", "value", "message"),
    [
        ("children", (-1, 0), 10**6, "points outside itself"),
        ("children", (-1, 1), -1, "points outside itself"),
        ("roots", 0, 10**6, "points outside itself"),
        ("features", -1, 16 * 16 * 3, "points outside itself"),
        ("children", (0, 0), 1, "runs in a circle"),
        ("children", (4, 0), 4, "runs in a circle"),
        ("thresholds", -1, np.nan, "impossible numbers"),
        ("shares", (0, 0), 7, "impossible numbers"),
    ],
)
def test_a_broken_tree_is_refused(stripes, array, place, value, message):
    model = evolab.learner("random_forest", n_estimators=3, random_state=0).fit(*stripes)
    getattr(model.trees_, array)[place] = value
    evolab.save_model(model, "m")
    with pytest.raises(evolab.InputError, match=message):
        evolab.load_model("m")


def test_trees_for_other_classes_are_refused(stripes):
    model = small("random_forest").fit(*stripes)
    model.classes_ = model.classes_[:2]
    evolab.save_model(model, "m")
    with pytest.raises(evolab.InputError, match="do not fit together"):
        evolab.load_model("m")


def test_a_scikit_learn_tree_that_points_outside_itself_is_refused(stripes):
    model = evolab.learner("sklearn.ensemble:ExtraTreesClassifier", n_estimators=2).fit(*stripes)
    model.classifier_.estimators_[1].tree_.children_right[0] = 10**6
    evolab.save_model(model, "m")
    with pytest.raises(evolab.InputError, match="points outside itself"):
        evolab.load_model("m")


def test_an_object_that_another_version_cannot_use_names_both_versions(stripes, monkeypatch):
    model, saved_with = evolab.learner("sklearn.naive_bayes:GaussianNB").fit(*stripes), sklearn.__version__
    evolab.save_model(model, "works")
    del model.classifier_.var_  # as if the other version had renamed it
    evolab.save_model(model, "fails")
    monkeypatch.setattr(sklearn, "__version__", "9.9")
    assert evolab.load_model("works").score(*stripes) == 1
    with pytest.raises(evolab.InputError, match=f"saved with scikit-learn {saved_with}, and .* scikit-learn 9.9"):
        evolab.load_model("fails")
    content = bytearray(Path("works").read_bytes())
    content[zipfile.ZipFile("works").infolist()[-1].header_offset + 100] ^= 1
    Path("works").write_bytes(content)
    with pytest.raises(evolab.InputError, match="is damaged"):
        evolab.load_model("works")


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64, np.float16, np.float32, np.float64])
def test_arrays_come_back_as_they_were(dtype):
    arrays, encoder = (
        [np.arange(6).reshape(2, 3).astype(dtype).T, np.array(1, dtype), np.ones((0, 2), dtype)],
        Encoder(),
    )
    encoded = encoder.encode(arrays)
    for found, array in zip(Decoder(encoder.parts().get, ()).decode(encoded), arrays, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)


def test_running_out_of_memory_is_not_called_damage(stripes, cli, monkeypatch):
    evolab.save_model(small("random_forest").fit(*stripes), "m")
    monkeypatch.setattr(Decoder, "decode", lambda *_: np.empty(2**60, np.uint8))
    status, printed = cli("predict", "m", "data.npz")
    assert (status, printed) == (2, "Error: There is not enough memory to load m. Close other programs.\n")
