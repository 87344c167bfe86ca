import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from evolab.learners.neuroevolution.fitness import log_losses
from evolab.learners.neuroevolution.genome import NetworkGenome
from evolab.learners.neuroevolution.noise_sites import Survey
from evolab.learners.neuroevolution.unit_noise import UnitNoise
from evolab.learners.neuroevolution.whitening import StepWhitening
from evolab.nets.state import seeded
from tests.learners.neuroevolution import odd_networks

LABELS = torch.tensor([0, 1, 2, 1])


@torch.no_grad()
def opened(name, pairs, device="cpu"):
    with seeded(0):
        network, images = getattr(odd_networks, name)(2, 3).eval().to(device), 3 * torch.randn(4, 2, 16, 16).to(device)
    for parameter in network.parameters():
        parameter.mul_(2)  # so that no gradient is faint
    survey = Survey(NetworkGenome(network), images[:1])
    return network, images, UnitNoise(survey, list(survey.shapes), images, len(images), pairs, 0.01)


@torch.no_grad()
def estimate(noise, images, generations):
    slope, stream = torch.zeros_like(noise.genome.read()), np.random.default_rng(0)
    for _ in range(generations):
        for some, labels in zip(images.split(noise.rows), LABELS.to(images.device).split(noise.rows), strict=True):
            noise.add_slope(slope, some, lambda logits, labels=labels: log_losses(logits, labels), stream)
    return noise.genome.parts(slope)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("name", ["Plain", "Twice", "Tied", "Loose", "Squeezes", "Tokens", "Convolutions"])
def test_the_estimate_for_every_parameter_points_along_its_gradient(name, device, monkeypatch):
    # With one scale for all, the faint parameters need no more pairs than the others.
    monkeypatch.setattr("evolab.learners.neuroevolution.genome.VECTOR_SCALE", 1.0)
    network, images, noise = opened(name, 128, device)
    found = estimate(noise, images, 60)
    functional.cross_entropy(network(images), LABELS.to(device)).backward()
    for key, parameter in network.named_parameters():
        assert functional.cosine_similarity(found[key].flatten(), parameter.grad.flatten(), 0) > 0.7, key


def test_noise_goes_on_the_units_only_where_that_is_right_and_takes_fewer_numbers():
    assert opened("Plain", 1)[2].shapes == {"first.weight": (1, 8), "last.weight": (1, 3)}
    assert opened("Twice", 1)[2].survey.others == ["middle.weight", "middle.bias"]
    assert opened("Tied", 1)[2].survey.others == ["last.bias", "up.weight", "up.bias", "down.bias"]
    assert "middle.weight" in opened("Overwrites", 1)[2].survey.others
    assert list(opened("Convolutions", 1)[2].survey.layers) == ["5.weight", "8.weight"]


def test_the_counted_operations_are_those_that_torch_counts():
    _, images, noise = opened("Plain", 5)
    with FlopCounterMode(display=False) as counter:
        estimate(noise, images, 1)
    weighing = 5 * (8 + 3)  # torch counts only matrix products
    assert (
        noise.survey.generation_operations(10, list(noise.shapes))
        == counter.get_total_flops() / 2 / len(images) + weighing
    )


@torch.no_grad()
def test_calibrated_noise_moves_the_logits_by_the_asked_amount():
    with seeded(0):
        network, rows = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(8, 3)), torch.randn(500, 4)
        network[1].weight.mul_(100)
        noise = UnitNoise(Survey(NetworkGenome(network), rows[:1]), ["0.weight", "1.weight"], rows, 500, 1, 0.3)
    noise.calibrate(rows, 0.1, np.random.default_rng(0))
    seen = []

    def losses_of(logits):
        seen.append(logits)
        return logits.sum(2)

    noise.add_slope(torch.zeros_like(noise.genome.read()), rows, losses_of, np.random.default_rng(1))
    assert float((seen[0] - network(rows)).std()) == pytest.approx(0.03, rel=0.1)


@torch.no_grad()
def test_a_whitened_step_along_the_inputs_mean_moves_the_sums_no_more_than_another():
    with seeded(0):
        network, rows = nn.Linear(100, 1, bias=False), 5 + torch.randn(200, 100)
    whitening = StepWhitening(Survey(NetworkGenome(network), rows[:1]))
    whitening.measure(rows, np.random.default_rng(0))
    along, across = torch.full((100,), 0.1), torch.tensor([0.1, -0.1] * 50)
    assert (rows @ along).norm() > 40 * (rows @ across).norm()
    for step in (along, across):
        assert 0.5 < (rows @ whitening.apply(step)).square().mean().sqrt() < 1.1


@torch.no_grad()
def test_a_large_batch_is_scored_in_parts(monkeypatch):
    monkeypatch.setattr("evolab.learners.neuroevolution.unit_noise.CPU_NUMBERS", 2**16)
    network, rows = nn.Linear(3, 100), torch.zeros(4, 3)
    assert (
        1
        < UnitNoise(Survey(NetworkGenome(network), rows[:1]), ["weight"], rows, 10_000, 8, 0.1).rows
        <= 2**16 / (16 * 200)
    )
