import pytest
import torch
from torch.nn.functional import cross_entropy

from evolab.evolve import objectives
from evolab.evolve.objectives import LinearLoss, NetworkLoss

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.fixture(params=["whole", "in blocks"])
def generator(request, monkeypatch):
    if request.param == "in blocks":
        for name, value in {"CPU_BLOCK": 100, "GPU_BLOCK": 100, "CPU_ROWS": 7, "GPU_ROWS": 7}.items():
            monkeypatch.setattr(objectives, name, value)
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("scale", [1, 1000])
def test_linear_loss_is_each_runs_cross_entropy(generator, device, dtype, scale):
    inputs = torch.randn(2, 30, 5, generator=generator, dtype=dtype)
    labels = torch.randint(4, (2, 30), generator=generator)
    candidates = scale * torch.randn(2, 9, 20, generator=generator, dtype=dtype)
    plain = [[cross_entropy(inputs[r] @ one.view(4, 5).T, labels[r]) for one in candidates[r]] for r in range(2)]
    inputs, labels, candidates = inputs.to(device), labels.to(device), candidates.to(device)
    torch.testing.assert_close(LinearLoss(inputs, labels, 4)(candidates).cpu(), torch.tensor(plain))

    alone = LinearLoss(inputs[0], labels[0], 4)
    alone.show(inputs[1], labels[1])
    torch.testing.assert_close(alone(candidates[1]).cpu(), torch.tensor(plain[1]))


@pytest.mark.parametrize("device", DEVICES)
def test_network_loss_is_each_networks_cross_entropy(generator, device):
    inputs, labels = torch.randn(12, 5, generator=generator), torch.arange(12) % 3
    candidates = torch.randn(7, 4 * 5 + 3 * 4, generator=generator)
    plain = [
        cross_entropy((inputs @ (0.5 * one[:20]).view(4, 5).T + 0.1).tanh() @ (2 * one[20:]).view(3, 4).T, labels)
        for one in candidates
    ]
    loss = NetworkLoss(inputs.to(device), labels.to(device), [4, 3], [0.5, 2], 0.1, torch.tanh)
    torch.testing.assert_close(loss(candidates.to(device)).cpu(), torch.stack(plain))
