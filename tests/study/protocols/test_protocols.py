import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolab.data.splits import hold_out, stratified_folds
from evolab.errors import InputError
from evolab.study.definition.schema import parse_study
from evolab.study.protocols.layout import Layout, leaked
from evolab.study.protocols.splitting import make_splits

QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)
COUNTS = st.lists(st.integers(1, 25), min_size=2, max_size=6)


def layout(labels, units=None, tested=0):
    rows = np.arange(len(labels))
    return Layout(labels, rows if units is None else units, rows >= len(rows) - tested, tuple("abcdefghij"))


def splits(data, **protocol):
    learners = {"learners": {"cnn": {}, "mlp": {}}}
    study = parse_study({"data": "d", "protocols": {"p": protocol}} | learners)
    return next(iter(make_splits(study, data).values())).splits


@QUICK
@given(COUNTS, st.integers(2, 6), st.integers(0, 99))
def test_folds_hold_each_row_out_once_and_share_each_class_evenly(counts, folds, seed):
    labels = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(counts)), counts))
    partitions = stratified_folds(labels, None, folds, seed)
    assert sorted(np.concatenate([test for _, test in partitions])) == list(range(len(labels)))
    shares = np.array([np.bincount(labels[test], minlength=len(counts)) for _, test in partitions])
    assert np.ptp(shares, axis=0).max() <= 1
    assert np.ptp(shares.sum(axis=1)) <= 2


@QUICK
@given(COUNTS, st.integers(2, 30), st.integers(0, 99))
def test_groups_stay_on_one_side(counts, distinct, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    groups = np.r_[0, 1, np.random.default_rng(seed).integers(distinct, size=len(labels) - 2)]
    for train, test in [*stratified_folds(labels, groups, 4, seed), hold_out(labels, groups, 0.2, seed)]:
        assert len(train) and len(test) and len(train) + len(test) == len(labels)
        assert not set(groups[train]) & set(groups[test])


def test_groups_of_one_class_are_spread_over_all_folds():
    labels, groups = np.repeat([0, 1], 50), np.arange(100) // 5
    assert [np.bincount(labels[test]).tolist() for _, test in stratified_folds(labels, groups, 5, 0)] == [[10, 10]] * 5


def test_repeats_differ_and_each_split_has_its_own_seed():
    made = splits(layout(np.arange(100) % 10), folds=5, repeats=2)
    assert len({split.seed for split in made}) == len({split.test.tobytes() for split in made}) == 10


def test_duplicate_then_split_leaks_four_rows_in_five():
    data = layout(np.arange(100) % 10)
    made = splits(data, kind="duplicated", repeats=200)
    assert {(len(split.train), len(split.test)) for split in made} == {(160, 40)}
    assert np.mean([leaked(split, data) for split in made]) == pytest.approx(160 / 199, abs=0.015)


def test_only_the_fixed_protocol_touches_the_official_test_rows():
    data = layout(np.arange(100) % 2, tested=20)
    assert splits(data)[0].test.tolist() == list(range(80, 100))
    for protocol in ({"folds": 4}, {"kind": "holdout"}):
        assert max(np.r_[split.train, split.test].max() for split in splits(data, **protocol)) == 79


def test_a_class_too_small_for_the_folds_is_named():
    with pytest.raises(InputError, match=r"class 'b' has 3 image.*set folds = 3"):
        splits(layout(np.array([0] * 9 + [1] * 3)), folds=5)
