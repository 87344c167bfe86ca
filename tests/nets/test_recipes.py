import numpy as np
import pytest

from evolab.nets.recipes import RECIPES


@pytest.mark.parametrize(
    ("name", "epochs", "expected"),
    [
        ("fashion_vgg", None, [0.1] * 15 + [0.01] * 15),
        ("fashion_vgg", 4, [0.1, 0.1, 0.01, 0.01]),
        ("fashion_dla", None, 0.1 * 0.9 ** np.arange(40)),
        ("fashion_dla", 4, 0.1 * 0.9 ** np.arange(0, 40, 10)),
        ("boosting_paper", None, [0.001] * 135),
        ("transfer_paper", 45, 0.001 * 0.7 ** (np.arange(45) // 10)),
    ],
)
def test_schedules_are_the_sources_and_stretch_with_the_epochs(name, epochs, expected):
    rates = RECIPES[name].for_data(1000, epochs).rates(1000)
    np.testing.assert_allclose(rates, np.broadcast_to(np.array(expected)[:, None], rates.shape), rtol=1e-6)


def test_the_lenet_tutorial_takes_a_thousand_steps_of_sixty():
    recipe = RECIPES["lenet_tutorial"].for_data(60_000)
    assert (recipe.rates(60_000).size, recipe.batch_size) == (1000, 60)


def test_one_cycle_rises_to_the_rate_and_falls_to_nothing():
    rates = RECIPES["modern"].for_data(1000, learning_rate=1.0).rates(1000).ravel()
    assert rates.max() == pytest.approx(1, abs=0.01)
    assert rates.argmax() / len(rates) == pytest.approx(0.2, abs=0.01)
    assert max(rates[0], rates[-1]) < 0.01


def test_each_snapshot_ends_a_cycle():
    recipe = RECIPES["modern"].for_data(1000, epochs=10, learning_rate=1.0, snapshots=3)
    rates = recipe.rates(1000)
    assert recipe.cycle_ends() == [3, 6, 10]
    assert np.flatnonzero(rates[:, 0] == 1).tolist() == [0, 3, 6]
    assert (rates[[2, 5, 9], -1] < 0.01).all()


@pytest.mark.parametrize("rows", [2, 3, 17, 65, 1001])
@pytest.mark.parametrize("batch_size", [2, 16, 64])
def test_batches_cover_every_image_and_none_is_a_single_one(rows, batch_size):
    recipe = RECIPES["modern"].for_data(rows, epochs=1, batch_size=batch_size)
    assert 2 <= recipe.batch_size <= batch_size
    assert rows <= recipe.images_seen(rows) < rows + recipe.steps_per_epoch(rows)
