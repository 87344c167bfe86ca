import numpy as np
import pytest

import evolab
from evolab.learners.composite import FitResult
from evolab.nets.size import Size
from tests.small import small


def test_the_targets_mix_the_labels_with_what_teachers_say_of_rows_they_have_not_seen():
    labels, groups = np.tile([0, 2], 12), np.arange(24) // 2  # the study has a class 1, which these rows lack
    said = np.random.default_rng(0).dirichlet([1, 1], (2, 24))
    rounds = evolab.learner("distilled", members=[None] * 3, label_share=0.2).plan_rounds(labels, groups, 7, "accuracy")
    teachers = next(rounds)
    assert not any(np.isin(groups[fit.held_out], groups[fit.rows]).any() for fit in teachers)
    (student,) = rounds.send([FitResult(np.insert(said[f.member, f.held_out], 1, 0, 1), Size()) for f in teachers])
    np.testing.assert_allclose(student.targets, 0.2 * np.eye(2)[labels // 2] + 0.8 * said.mean(axis=0), atol=1e-6)
    assert (student.member, student.seed) == (2, 7)


def test_the_student_learns_from_its_teacher(stripes):
    teacher = evolab.learner("sklearn.dummy:DummyClassifier", strategy="constant", constant=1)
    model = evolab.learner("distilled", members=[teacher, small("cnn")], label_share=0, random_state=0).fit(*stripes)
    assert set(model.predict(stripes[0])) == {1}


def test_with_labels_alone_the_student_is_the_network_alone(stripes):
    network = small("cnn").set_params(mixed_precision=False, epochs=2, random_state=4)
    model = evolab.learner("distilled", members=[network] * 2, label_share=1, random_state=4).fit(*stripes)
    np.testing.assert_allclose(model.predict_proba(stripes[0]), network.fit(*stripes).predict_proba(stripes[0]), 0.02)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_it_predicts_at_the_cost_of_the_student_and_keeps_nothing_else(stripes, tmp_path, device):
    teacher, student = small("cnn").set_params(width=16, device=device), small("cnn").set_params(device=device)
    model = evolab.learner("distilled", members=[teacher, student], folds=2, random_state=0).fit(*stripes)
    teaching = 2 * teacher.planned_size((16, 16, 3), 30, 3).training_operations
    assert model.size_ == student.planned_size((16, 16, 3), 60, 3) + Size(training_operations=teaching)
    assert model.score(*stripes) > 0.8
    evolab.save_model(model, tmp_path / "distilled")
    evolab.save_model(model.members_[0], tmp_path / "student")
    assert (tmp_path / "distilled").stat().st_size < (tmp_path / "student").stat().st_size + 1000


@pytest.mark.parametrize("members", [["cnn"], ["cnn", "random_forest"], ["cnn", "snapshot"]])
def test_it_needs_a_teacher_and_then_a_network(members):
    with pytest.raises(evolab.InputError, match="its teachers and then the student"):
        evolab.learner("distilled", members=[*map(small, members)]).check_parameters()


@pytest.mark.parametrize(
    ("kind", "targets", "message"),
    [
        ("random_forest", np.full((60, 3), 1 / 3), "takes no targets"),
        ("cnn", np.full((60, 2), 1 / 2), "of the shape"),
        ("cnn", np.ones((60, 3)), "sum to 1"),
        ("cnn", np.tile([2, -1, 0], (60, 1)), "must be probabilities"),
    ],
)
def test_bad_targets_are_refused(stripes, kind, targets, message):
    with pytest.raises(evolab.InputError, match=message):
        small(kind).fit(*stripes, targets=targets)
