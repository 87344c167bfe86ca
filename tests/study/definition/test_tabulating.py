import tomllib

import pytest
import tomli_w

from evolab.study.definition.schema import parse_study
from evolab.study.definition.study_file import read_study, study_paths
from evolab.study.definition.tabulating import study_table

HEIRS = """
seed = 0
data = { name = "photos" }
protocols.main = {}
learners.cnn = { kind = "cnn", epochs = 5, published = 0.9 }
learners.vote = { kind = "voting", members = [{ of = "cnn", count = 5 }] }
learners.wide = { like = "cnn", match = { learner = "vote", on = "parameters" } }
learners.long = { like = "wide", match = "None", epochs = 9 }
"""


@pytest.mark.parametrize("name", study_paths())
def test_a_study_is_read_back_as_it_was_written(name):
    study = read_study(name).study
    assert parse_study(tomllib.loads(tomli_w.dumps(study_table(study)))) == study


def test_defaults_and_inherited_settings_are_left_out():
    table = tomllib.loads(HEIRS)
    assert study_table(parse_study(table)) == table
