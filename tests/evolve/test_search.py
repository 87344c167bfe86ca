import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load, save

from evolab.errors import InputError
from evolab.evolve import Search, Settings, minimize
from evolab.evolve.settings import CHOICES

STRATEGIES = CHOICES["strategy"]
SMALL = {"mu": 10, "offspring": 23}
VARIANTS = [
    *({"strategy": name} for name in STRATEGIES),
    *({"recombination": name} for name in CHOICES["recombination"][1:]),
    *({"adaptation": name} for name in CHOICES["adaptation"][1:]),
    {"random_steps": True},
]


def sphere(x):
    return (x - 1).square().sum(-1)


class Drifting:
    """A sphere that moves and rises a little each generation, as a loss on mini-batches does."""

    def __init__(self, device="cpu"):
        self.shift = torch.zeros((), device=device)
        self.evaluations = 0

    def resample(self, generation):
        self.shift.fill_(generation)

    def __call__(self, x):
        self.evaluations += x.shape[-2]
        return sphere(x - 0.01 * self.shift) + self.shift


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_the_result_is_the_best_candidate_ever_scored(variant):
    seen = []

    def objective(x):
        seen.append(sphere(x))
        return seen[-1]

    result = minimize(objective, torch.zeros(7), 40, **SMALL, **variant)
    assert result.loss == sphere(result.best) < result.history[0]
    assert torch.equal(result.history, torch.stack([losses.min() for losses in seen]).cummin(0).values)
    assert result.evaluations[-1] == sum(map(len, seen)) == 10 + 40 * 23


@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "random"])
def test_every_strategy_beats_random_search(strategy):
    control = minimize(sphere, torch.zeros(20), 100, strategy="random", **SMALL)
    assert minimize(sphere, torch.zeros(20), 100, strategy=strategy, step_size=0.3, **SMALL).loss < control.loss / 3


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_run_does_not_depend_on_the_others_in_its_batch(variant):
    together = minimize(sphere, torch.zeros(37), 35, seed=[3, 4, 5], **SMALL, **variant)
    alone = minimize(sphere, torch.zeros(37), 35, seed=4, **SMALL, **variant)
    assert torch.equal(together.best[1], alone.best)
    assert torch.equal(together.history[1], alone.history)
    assert not torch.equal(together.best[0], alone.best)


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("variant", [*VARIANTS[: len(STRATEGIES)], {"adaptation": "one_fifth"}], ids=str)
def test_a_saved_search_resumes_to_the_same_result(variant, noisy):
    def search():
        objective = Drifting()
        resample = objective.resample if noisy else None
        return Search(objective, torch.zeros(5), Settings(**SMALL, **variant), seed=[1, 2], resample=resample)

    whole = search()
    state = whole.run(7).state()
    expected = whole.run(28).result()
    resumed = search().restore(load(save(state))).run(28).result()
    assert torch.equal(resumed.best, expected.best)
    assert torch.equal(resumed.history, expected.history)


def test_the_state_of_another_search_is_refused():
    state = Search(sphere, torch.zeros(3), seed=1).run(1).state()
    with pytest.raises(InputError, match="same settings"):
        Search(sphere, torch.zeros(3), seed=2).restore(state)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_old_luck_does_not_survive_a_changing_objective_and_budgets_stay_equal(strategy):
    objective = Drifting()
    result = minimize(objective, torch.zeros(4), 30, strategy=strategy, resample=objective.resample, **SMALL)
    assert objective.evaluations == result.evaluations[-1] == 10 + 30 * 33
    assert result.loss == objective(result.best[None])[0] >= 30


def test_rescored_parents_keep_improving_though_every_loss_rises():
    objective = Drifting()
    assert minimize(objective, torch.zeros(4), 60, resample=objective.resample, **SMALL).loss < 60.01


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("bad", [float("nan"), float("-inf")])
def test_a_loss_that_is_not_finite_ranks_last(strategy, bad):
    def objective(x):
        return torch.where(x[..., 0] > 0.5, bad, sphere(x))

    result = minimize(objective, torch.zeros(3), 50, strategy=strategy, **SMALL)
    assert result.best[0] <= 0.5
    assert 0.25 <= result.loss < 0.6


def test_patience_stops_each_run_on_its_own():
    def terraces(x):
        return sphere(x).round(decimals=2)

    together = minimize(terraces, torch.zeros(5), 500, seed=[0, 1, 2, 3], patience=3, **SMALL)
    assert len(together.generations.unique()) > 1
    assert together.history.shape[1] == together.generations.max() + 1 < 100
    for seed in range(4):
        alone = minimize(terraces, torch.zeros(5), 500, seed=seed, patience=3, **SMALL)
        assert torch.equal(alone.best, together.best[seed])
        assert alone.history[-5] > alone.history[-4] == alone.history[-1]


@pytest.mark.parametrize("restarts", [0, 3])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_budget_is_spent_but_never_exceeded(strategy, restarts):
    objective = Drifting()
    settings = {"strategy": strategy, "restarts": restarts, "patience": 2 if restarts else None}
    result = minimize(lambda x: objective(x).floor(), torch.zeros(40), evaluations=400, **settings, **SMALL)
    assert objective.evaluations == result.evaluations[-1] == 10 + 16 * 23


def test_a_callback_sees_each_generation_and_can_stop_the_search():
    seen = []

    def callback(search):
        seen.append((search.generation, search.evaluations, float(search.loss)))
        return search.generation == 3

    result = minimize(sphere, torch.zeros(3), callback=callback, **SMALL)
    assert seen == [(step, 10 + 23 * step, result.history[step]) for step in (1, 2, 3)]
    assert result.generations == 3


def test_each_run_ends_at_the_target():
    result = minimize(sphere, torch.zeros(3), seed=range(4), target=1e-3, **SMALL)
    assert result.generations.tolist() == (result.history > 1e-3).sum(1).tolist()
    assert len(result.generations.unique()) > 1


@pytest.mark.parametrize("convert", [torch.clone, np.asarray, torch.Tensor.tolist])
@pytest.mark.parametrize("seed", [0, [1, 2]], ids=str)
@pytest.mark.parametrize("strategy", ["plus", "cmaes"])
def test_ask_and_tell_are_the_search_that_run_makes_and_resume_without_an_objective(strategy, seed, convert):
    def new():
        return Search(start=[0, 0, 0], settings=Settings(strategy, **SMALL), seed=seed, evaluations=250)

    search, counts = new(), []
    while not search.stopped:
        candidates = search.ask()
        counts.append(candidates.shape[-2])
        losses = convert(sphere(candidates))
        candidates.zero_()  # they are the caller's own
        search.tell(losses)
        search = new().restore(load(save(search.state())))
    expected = minimize(sphere, np.zeros(3), seed=seed, evaluations=250, strategy=strategy, **SMALL)
    assert counts == [10] + [23] * 10
    assert torch.equal(search.result().best, expected.best)
    assert torch.equal(search.result().history, expected.history)


def test_misuse_of_ask_and_tell_is_named_and_loses_nothing():
    search = Search(start=torch.zeros(3), settings=Settings(**SMALL), evaluations=10)

    def refused(message, method, *arguments):
        with pytest.raises(InputError, match=message):
            method(*arguments)

    refused("Call ask", search.tell, [1.0])
    refused("nothing yet", search.result)
    refused("nothing yet", search.state)
    losses = sphere(search.ask())
    refused("Call tell", search.ask)
    refused(r"shape \(10,\), not \(9,\)", search.tell, losses[1:])
    refused("not list", search.tell, ["low"] * 10)
    search.tell(losses)
    assert search.result().loss == losses.min()
    refused("has stopped", search.ask)


def test_searches_are_silent_and_leave_global_randomness_alone(capfd, caplog):
    def states():
        return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    for strategy in STRATEGIES:
        minimize(sphere, torch.zeros(3), 3, strategy=strategy, **SMALL)
    assert states() == before
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


def test_settings_are_checked_without_importing_torch():
    code = "import sys; from evolab.evolve import Settings; Settings(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategy": "plsu"}, "Did you mean 'plus'"),
        ({"mu": 0}, "mu must be"),
        ({"step_size": 0}, "step_size must be"),
        ({"strategy": "cem", "offspring": 2}, "at least 8"),
        ({"generations": -1}, "generations must be"),
        ({"seed": -1}, "seed must be"),
        ({"seed": []}, "number of seeds"),
        ({"start": ["0"]}, "tensor of floats"),
        ({"start": torch.zeros(2, 3)}, r"shape \(3,\)"),
        ({"spread": torch.ones(2)}, "spread must be"),
        ({"spread": 0, "strategy": "cmaes"}, "Give a step_size"),
        ({"evaluations": 499}, "first sample alone takes mu = 500"),
        ({"evaluations": 1e4}, "evaluations must be a whole number"),
        ({"restarts": -1}, "restarts must be"),
        ({"restarts": 1, "resample": print}, "must not be resampled"),
        ({"target": "low"}, "target must be"),
        ({"callback": 3}, "callback must be a function"),
        ({"objective": None}, "no objective"),
        ({"objective": lambda x: x.sum()}, r"shape \(500,\), not \(\)"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        minimize(**{"objective": sphere, "start": torch.zeros(3), **arguments})


@pytest.mark.cuda
@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("variant", [v for v in VARIANTS if v.get("strategy", "plus") in STRATEGIES[:3]], ids=str)
def test_a_cuda_graph_follows_the_cpu_and_never_makes_the_host_wait(variant, noisy):
    def search(device):
        objective, start = Drifting(device), torch.zeros(40, dtype=torch.float64, device=device)
        resample = objective.resample if noisy else None
        return Search(objective, start, Settings(**SMALL, **variant), seed=[1, 2], resample=resample, graph=True)

    on_gpu = search("cuda").run(5)
    torch.cuda.set_sync_debug_mode("error")
    try:
        on_gpu.run(35)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(on_gpu.result().best.cpu(), search("cpu").run(40).result().best)


@pytest.mark.cuda
@pytest.mark.parametrize("strategy", STRATEGIES[3:])
def test_a_gaussian_strategy_does_as_well_on_cuda(strategy):
    cpu, cuda = (
        minimize(sphere, torch.zeros(20, device=device), 30, seed=range(8), strategy=strategy, **SMALL).loss.mean()
        for device in ("cpu", "cuda")
    )
    assert cuda.cpu() < 2 * cpu
