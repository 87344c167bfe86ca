from pathlib import Path

import pytest

from evolab.study.definition.options import Options, override_list
from evolab.study.definition.resolving import resolve_specs
from evolab.study.definition.specs import build
from evolab.study.definition.study_file import read_study
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project")
PLUGIN = """
from typing import Literal
from sklearn.naive_bayes import GaussianNB
class Mine(GaussianNB):
    def __init__(self, by_default="none", listed: Literal["l2", "none"] | None = None, text: str = "a", depth=3):
        self.by_default, self.listed, self.text, self.depth = by_default, listed, text, depth
"""


def built(body, changes=()):
    file = read_study(write_study(f"[learners.mine]\n{body}"), Options(set=override_list(changes)))
    return build(resolve_specs(file)["mine"], {})


def test_recombination_none_is_the_word_and_patience_none_is_null():
    body = "kind = 'es_mlp'\nrecombination = 'none'\npatience = 'none'"
    settings = built(body)._settings()
    assert (settings.recombination, settings.patience) == ("none", None)
    assert built(body, {"learners.mine.recombination": None})._settings().recombination == "average"


def test_a_search_tries_the_word_too():
    space = "{ recombination = ['none', 'uniform'], patience = ['none', 2] }"
    assert built(f"kind = 'es_mlp'\ntune.space = {space}").space == {
        "recombination": ["none", "uniform"],
        "patience": [None, 2],
    }


def test_a_plug_in_gets_the_word_where_it_declares_it():
    Path("worded.py").write_text(PLUGIN)
    model = built("kind = 'worded:Mine'\nby_default = 'none'\nlisted = 'none'\ntext = 'none'\ndepth = 'none'")
    assert model.classifier.get_params() == {"by_default": "none", "listed": "none", "text": "none", "depth": None}


def test_a_studys_own_text_may_be_none_and_its_optional_keys_are_cleared_by_it():
    body = "[learners.none]\nkind = 'cnn'\nmatch = 'none'\n[[questions]]\na = 'none'\nb = 'stump'"
    study = read_study(write_study(body), Options(set=["title=none", "data.size=none"])).study
    assert (study.title, study.questions[0].a) == ("none", "none")
    assert study.data.size is study.learners["none"].match is None


def test_set_takes_any_plain_value():
    questions = [{"a": ["forest"], "b": "stump", "ask": 'Is "猫" = {x}?\n', "primary": True}]
    changes = {"questions": questions, "learners.forest.ccp_alpha": float("inf")}
    assert read_study(write_study(), Options(set=override_list(changes))).table["questions"] == questions
    members = {"learners.mine.members": [{"of": "forest", "count": 2}, {"of": "stump"}]}
    assert len(built("kind = 'voting'", members).members) == 3
