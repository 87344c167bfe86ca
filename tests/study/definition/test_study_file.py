from pathlib import Path

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from evolab.errors import InputError
from evolab.study.definition.options import Options
from evolab.study.definition.resolving import resolve_specs
from evolab.study.definition.specs import check_spec
from evolab.study.definition.study_file import read_study, study_from, study_paths
from tests.small import write_study


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[protocols.x]\nfold = 3", "Unknown key 'protocols.x.fold'. Did you mean 'protocols.x.folds'"),
        ("[protocols.x]\nfolds = 1", "protocols.x.folds cannot be 1"),
        ("[protocols.x]\nkind = 'kfolds'", "Did you mean 'kfold'"),
        ("[[questions]]\na = 'forrest'\nb = 'stump'", "learner in questions.0 'forrest'. Did you mean 'forest'"),
        ("[[questions]]\na = 'forest'", "lacks questions.0.b"),
        ("[questions]\na = 'forest'", "double brackets"),
        ("[[question]]\na = 'forest'", "Did you mean 'questions'"),
        ("[learners.v]\nkind = 'voting'", "learners.v: an ensemble needs members"),
        ("[learners.v]\nkind = 'voting'\nmembers = ['v']", "learners.v: it is its own member"),
        ("[learners.v]\nkind = 'voting'\nmembers = { of = 'stump', cout = 2 }", "learners.v.members.count"),
        ("[learners.v]\nkind = 'cnnn'", "learners.v: Unknown learner 'cnnn'. Did you mean 'cnn'"),
        ("[learners.v]\nlike = 'v'", "leads back"),
        ("[learners.'../v']\nkind = 'cnn'", "letters, digits"),
        ("[learners.Stump]\nkind = 'cnn'", "differ only in case"),
        ("random_state = 3", "each split draws its own seeds"),
        ("= 3", "not valid TOML.*line 11"),
    ],
)
def test_errors_name_the_key(project, body, message):
    with pytest.raises(InputError, match=message):
        resolve_specs(read_study(write_study(body)))


def test_overrides_are_typed_and_apply_after_the_quick_size(project):
    write_study("[quick.learners.forest]\nn_estimators = 2\nfolds = 4")
    changes = ["learners.forest.folds=3", "learners.stump.max_depth=none", "learners.stump.features=pooled"]
    study = read_study("s", Options(quick=True, set=changes, seed=7)).study
    assert study.learners["forest"].parameters == {"n_estimators": 2, "folds": 3}
    assert study.learners["stump"].parameters == {"n_estimators": 1, "max_depth": "none", "features": "pooled"}
    assert study.seed == 7
    with pytest.raises(InputError, match="Did you mean 'forest'"):
        read_study("s", Options(set=["learners.forst.folds=3"]))


def test_only_keeps_the_questions_that_it_can_answer():
    study = read_study("es_dogs", Options(only=["single_cnn", "xgboost"])).study
    assert list(study.protocols) == ["draws"]
    assert [(question.a, question.b) for question in study.questions] == [(["xgboost"], "single_cnn")]


def test_a_file_saved_on_windows_reads_the_same(project):
    path = Path(write_study())
    clean, text = read_study(path).study, path.read_text()
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_study(path).study == clean
    path.write_bytes(text.encode("utf-16"))
    with pytest.raises(InputError, match="not UTF-8"):
        read_study(path)


@pytest.mark.parametrize("name", study_paths())
def test_shipped_studies_are_valid_at_each_size(name):
    for quick in {False, name != "es_dogs"}:
        specs = resolve_specs(read_study(name, Options(quick=quick)))
        assert specs
        for spec in specs.values():
            check_spec(spec)


KEYS = "data learners protocols questions kind members match like of count folds a b name seed report tune x"
WORDS = st.sampled_from([*KEYS.split(), "cnn", "voting", "none"])
VALUES = st.recursive(
    WORDS | st.integers(-2, 9) | st.booleans() | st.floats(-1, 2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
PLACES = st.sampled_from(["", "data.", "learners.", "learners.a.", "learners.b.", "protocols.x.", "questions.0."])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(PLACES, WORDS, VALUES)
def test_any_edit_gives_a_study_or_a_clear_error(place, key, value):
    table = {
        "data": {"name": "d"},
        "protocols": {"x": {}},
        "learners": {"a": {"kind": "cnn"}, "b": {"kind": "voting", "members": ["a"]}},
        "questions": [{"a": "a", "b": "b"}],
    }
    target = table
    for step in filter(None, place.split(".")):
        target = target[int(step) if step.isdigit() else step]
    target[key] = value
    try:
        assert resolve_specs(study_from(table, Path("s.toml"), Options())).keys() == table["learners"].keys()
    except InputError as error:
        assert "\n" not in str(error), tomli_w.dumps(table)
