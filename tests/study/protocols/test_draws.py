from itertools import combinations

import numpy as np
import pytest

from evolab.errors import InputError
from evolab.study.definition.schema import parse_study
from evolab.study.protocols.layout import Layout, leaked
from evolab.study.protocols.splitting import make_splits

LABELS = np.arange(300) % 3


def made(units=None, **protocol):
    layout = Layout(LABELS, np.arange(300) if units is None else units, np.zeros(300, bool), ("a", "b", "c"))
    study = parse_study({"data": "x", "learners": {"cnn": {}, "mlp": {}}, "protocols": {"main": protocol}})
    return make_splits(study, layout), layout


def test_draws_are_disjoint_and_all_tested_on_the_rest():
    splits = made(per_class=7, draws=5)[0]["main"].splits
    assert [np.bincount(LABELS[split.train]).tolist() for split in splits] == [[7, 7, 7]] * 5
    drawn = np.concatenate([split.train for split in splits])
    assert len(set(drawn)) == len(drawn)
    assert all(split.test.tolist() == sorted(set(range(300)) - set(drawn)) for split in splits)
    assert len({split.seed for split in splits}) == 5


@pytest.mark.parametrize("units", [np.arange(300) // 2, np.arange(300) % 75], ids=["across classes", "in a class"])
def test_no_group_is_in_two_draws_or_on_both_sides(units):
    protocols, layout = made(units, per_class=5, draws=4)
    splits = protocols["main"].splits
    assert not any(leaked(split, layout).any() for split in splits)
    assert not any(set(units[a.train]) & set(units[b.train]) for a, b in combinations(splits, 2))


def test_by_default_the_draws_leave_a_quarter_to_test_on():
    assert [len(made(kind="draws", per_class=n)[0]["main"].splits) for n in (2, 10, 30)] == [12, 7, 2]


def test_the_sizes_of_a_learning_curve_are_nested_and_share_their_test_images():
    protocols = made(per_class=[20, 5], draws=3)[0]
    assert list(protocols) == ["main.5", "main.20"]
    for small, large in zip(*(protocol.splits for protocol in protocols.values()), strict=True):
        assert (len(small.train), len(large.train)) == (15, 60)
        assert set(small.train) < set(large.train)
        assert np.array_equal(small.test, large.test)


@pytest.mark.parametrize(
    ("protocol", "counts"),
    [({"per_class": 5, "draws": 3}, (3, 5)), ({"folds": 4}, (4, 20)), ({"kind": "holdout"}, (3, 5))],
)
def test_further_rounds_leave_the_earlier_splits_as_they_are(protocol, counts):
    before = made(**protocol)[0]["main"]
    protocols, layout = made(**protocol, extended={"mlp": 5})
    after = protocols["main"]
    assert (after.learners["cnn"], after.learners["mlp"]) == counts
    for old, new in zip(before.splits, after.splits, strict=False):
        assert (old.seed, old.train.tolist(), old.test.tolist()) == (new.seed, new.train.tolist(), new.test.tolist())
    if after.kind == "draws":
        assert not any(np.isin(after.splits[-1].test, split.train).any() for split in after.splits)
    assert not any(leaked(split, layout).any() for split in after.splits)


def test_the_leaky_protocol_can_keep_to_the_first_images_of_each_class():
    splits = made(kind="duplicated", per_class=4)[0]["main"].splits
    assert {int(row) for split in splits for row in (*split.train, *split.test)} == set(range(12))


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ({"per_class": 20, "draws": 5}, "at most 4 draws"),
        ({"per_class": 60}, "Lower per_class"),
        ({"per_class": 5, "folds": 3}, "but not per_class"),
        ({"kind": "duplicated", "per_class": [5, 6]}, "several values"),
        ({"draws": 1}, "draws cannot be 1"),
        ({"extended": {"cn": 3}}, "Did you mean 'cnn'"),
    ],
)
def test_impossible_draws_are_refused_with_the_cause(protocol, message):
    with pytest.raises(InputError, match=message):
        made(**protocol)
