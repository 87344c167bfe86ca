from pathlib import Path

import pytest

from evolab.errors import InputError
from evolab.study.definition.options import Options
from evolab.study.definition.resolving import resolve_specs
from evolab.study.definition.schema import parse_study
from evolab.study.definition.study_file import study_from
from evolab.study.definition.sweeps import Sweeps
from evolab.study.definition.tabulating import study_table

LEARNERS = {
    "cnn": {},
    "mlp": {},
    "vote": {"kind": "voting", "members": {"of": "cnn", "count": 5}, "sweep": {"members": [1, 2, 5]}},
    "long": {"like": "cnn", "match": {"learner": "vote", "on": "compute"}},
}


def read(*changes, only=()):
    return study_from({"data": "d", "learners": LEARNERS}, Path("s.toml"), Options(set=list(changes), only=list(only)))


def ids(*changes):
    return {name: sweep.ids for name, sweep in Sweeps(read(*changes).study).by_learner.items()}


def test_a_control_follows_point_by_point_and_equal_points_are_one_learner():
    assert ids() == {"vote": ["cnn", "vote@2", "vote"], "long": ["cnn", "long@2", "long"]}
    specs = resolve_specs(read())
    assert specs["long@2"].match == ("compute", specs["vote@2"])
    assert specs["vote@2"].members == (specs["cnn"],) * 2


def test_a_sweep_of_teachers_keeps_the_student():
    specs = resolve_specs(read("learners.vote.kind=distilled", 'learners.vote.members=["mlp", "mlp", "cnn"]'))
    for point, teachers in (("vote@1", 1), ("vote", 2), ("vote@5", 5)):
        assert [member.kind for member in specs[point].members] == ["mlp"] * teachers + ["cnn"]


def test_only_a_plain_vote_of_one_is_its_member_and_only_its_twin_matches_it_as_it_is():
    assert ids("learners.vote.kind=bagging") == {
        "vote": ["vote@1", "vote@2", "vote"],
        "long": ["long@1", "long@2", "long"],
    }
    assert ids("learners.long.width=3")["long"][0] == "long@1"


def test_a_sweep_is_not_inherited_can_be_refused_and_is_written_back():
    changes = ["learners.cnn.sweep.width=[4, 8]", "learners.long.sweep=none"]
    assert ids(*changes).keys() == {"cnn", "vote"}
    assert ids(changes[0])["long"] == ["cnn", "long@2", "long"]
    study = read(*changes).study
    assert parse_study(study_table(study)) == study


def test_members_are_taken_in_turn():
    specs = resolve_specs(read('learners.vote.members=["cnn", "mlp"]'))
    assert [member.kind for member in specs["vote@5"].members] == ["cnn", "mlp", "cnn", "mlp", "cnn"]


def test_which_protocols_run_the_points():
    assert Sweeps(read(only=["vote"]).study).added("main") == ["cnn", "vote@2"]
    sweeps = Sweeps(read("protocols.main.per_class=[2, 4]").study)
    assert (sweeps.added("main.2"), sweeps.added("main.4")) == ([], ["vote@2", "long@2"])
    assert Sweeps(read("protocols.main.kind=duplicated").study).added("main") == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("learners.vote.sweep=[1, 2]", "Expected `table`"),
        ("learners.vote.sweep.members=3", "list of 2 to 20"),
        ("learners.vote.sweep.members=[0, 2]", "whole numbers from 1"),
        ("learners.vote.sweep.members=[1.5, 2]", "whole numbers from 1"),
        ("learners.vote.sweep.members=[2, 2]", "two values that are the same"),
        ("learners.vote.sweep.folds=[2, 3]", "names 2 settings"),
        ("learners.cnn.sweep.members=[1, 2]", "needs members to count"),
        ("learners.cnn.sweep.random_state=[1, 2]", "is neither"),
        ("learners.long.sweep.epochs=[1, 2]", "its match sets epochs"),
        ("learners.mlp={sweep.steps=[1, 2], tune.space.steps=[3, 4]}", "also tuned"),
        ('protocols.main.extended={"vote@3"=2}', "vote@3"),
        ('learners.mlp.match={learner="mlp", on="compute"}', "its own member or match"),
    ],
)
def test_a_bad_sweep_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        resolve_specs(read(change))
