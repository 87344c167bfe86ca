import numpy as np
import pytest
import torch

import evolab
from evolab import replay
from evolab.evolve import minimize
from tests.graphs import simulate_graphs

SEARCH = {"generations": 50, "mu": 12, "offspring": 8, "steps": 50}
NETWORK = {"width": 2, "epochs": 5, "batch_size": 6}
FITS = [
    ("mlp", {"steps": 50}),
    ("mlp", {"steps": 50, "features": "pixels"}),
    ("mlp", {"steps": 50, "batch_size": 16, "hidden": [6, 6]}),
    ("es_mlp", SEARCH),
    ("es_mlp", SEARCH | {"evolve": "all", "preset": "paper"}),
    ("es_mlp", SEARCH | {"strategy": "comma", "adaptation": "one_fifth", "patience": 9}),
    ("es_mlp", SEARCH | {"strategy": "random", "search_batch": 16}),
    ("es_mlp", SEARCH | {"recombination": "centroid", "search_batch": 16}),
    ("cnn", NETWORK | {"snapshots": 2}),
    ("cnn", NETWORK | {"recipe": "transfer_paper"}),
    ("cnn", NETWORK | {"architecture": "airbench", "recipe": "airbench"}),
    ("cnn", NETWORK | {"architecture": "lenet5", "width": None}),
    ("cnn", NETWORK | {"architecture": "vgg16", "recipe": "fashion_vgg"}),
    ("resnet_boosting", NETWORK | {"boosting": True}),
]


def predictions(stripes, kind, parameters, device):
    model = evolab.learner(kind, **parameters, device=device, random_state=0)
    return model.fit(*stripes).predict_proba(stripes[0])


@pytest.mark.parametrize(("kind", "parameters"), FITS, ids=str)
def test_a_replayed_fit_has_the_bytes_of_an_eager_one(stripes, monkeypatch, kind, parameters):
    eager = predictions(stripes, kind, parameters, "cpu")
    graphs = simulate_graphs(monkeypatch)
    np.testing.assert_array_equal(predictions(stripes, kind, parameters, "cpu"), eager)
    assert np.isfinite(eager).all()
    assert [graph.replays > 0 for graph in graphs] == [True] * (2 if kind == "es_mlp" else 1)


@pytest.mark.cuda
@pytest.mark.parametrize(("kind", "parameters"), FITS, ids=str)
def test_a_cuda_graph_fits_as_eager_steps_do(stripes, monkeypatch, kind, parameters):
    replayed = predictions(stripes, kind, parameters, "cuda")
    monkeypatch.setattr(replay, "GRAPH_DEVICE", None)
    np.testing.assert_allclose(replayed, predictions(stripes, kind, parameters, "cuda"), atol=0.02)


def test_a_job_too_short_to_repay_a_graph_captures_none(stripes, monkeypatch):
    graphs = simulate_graphs(monkeypatch)
    predictions(stripes, "es_mlp", SEARCH | {"generations": 49, "steps": 49}, "cpu")
    predictions(stripes, "cnn", NETWORK | {"epochs": 4}, "cpu")
    minimize(lambda x: x.square().sum(-1), torch.zeros(3), 49, mu=4, offspring=4, graph=True)
    assert not graphs


def test_the_simulation_catches_steps_that_a_graph_cannot_replay(monkeypatch):
    simulate_graphs(monkeypatch)
    total, numbers = torch.zeros(()), iter(range(9))
    take = replay.stepper("cpu", graph=True)
    for _ in range(6):
        take(lambda: total.add_(next(numbers)))
    assert total == 0 + 1 + 2 + 3 + 3 + 3

    take = replay.stepper("cpu", graph=True)
    with pytest.raises(AssertionError, match="needs the host"):
        for _ in range(6):
            take(total.item)
