from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from evolab.data.resize import resize
from evolab.data.rows import Rows
from evolab.nets import batches, checkpoint
from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.by_name import ARCHITECTURES, build_network
from evolab.nets.architectures.layers import channels_last
from evolab.nets.inference import as_inputs, probabilities
from evolab.nets.monitor import Monitor
from evolab.nets.recipes import RECIPES, Augmentation
from evolab.nets.state import repeatable, seeded, weights_of
from evolab.nets.step import Step, cross_entropy
from evolab.nets.training import train, watched_epochs
from tests.graphs import simulate_graphs

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
RECIPE = RECIPES["modern"].for_data(60, epochs=6, batch_size=6, snapshots=2)
EXACT = replace(RECIPE, mixed_precision=False)


def network(dropout=0.3):
    with seeded(0):
        layers = [nn.Conv2d(3, 4, 3, 2, bias=False), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Dropout(dropout)]
        return channels_last(nn.Sequential(*layers, nn.Linear(196, 3)))


def score(probabilities):
    return {"test_loss": probabilities[0, 0], "test_accuracy": probabilities[1, 0]}


def outcome(progress):
    curves = {name: column for name, column in progress.curves.items() if name != "seconds"}
    return curves, [array.tobytes() for weights in progress.snapshots for array in weights.values()]


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_training_equals_a_plain_loop_with_torch_optimizers(stripes, optimizer):
    images, labels = stripes
    recipe = replace(EXACT, optimizer=optimizer, augmentation=Augmentation())
    fast, plain = network(dropout=0), network(dropout=0).to(memory_format=torch.contiguous_format)
    progress = train(fast, images, labels, recipe, 7, "cpu")

    groups = [
        {"params": [p for p in plain.parameters() if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in plain.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    descent = {"adam": torch.optim.AdamW, "sgd": torch.optim.SGD}[optimizer](groups)
    for epoch, rates in enumerate(recipe.rates(60), 1):
        random = np.random.default_rng([7, epoch])
        random.integers(2**63)
        losses = []
        for rows, rate in zip(random.permutation(60).reshape(-1, 6), rates, strict=True):
            for group in descent.param_groups:
                group["lr"] = float(rate)
            logits, targets = plain(as_inputs(torch.tensor(images[rows])).contiguous()), torch.tensor(labels[rows])
            descent.zero_grad()
            nn.functional.cross_entropy(logits, targets, label_smoothing=recipe.label_smoothing).backward()
            descent.step()
            losses.append(nn.functional.cross_entropy(logits, targets).item())
        assert progress.curves["train_loss"][epoch - 1] == pytest.approx(np.mean(losses), rel=1e-3)
    torch.testing.assert_close(fast.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_watching_changes_nothing_and_global_randomness_is_left_alone(stripes, device):
    before = torch.get_rng_state()
    alone = train(network(), *stripes, RECIPE, 0, device)
    assert torch.get_rng_state().equal(before)
    with seeded(123, device):
        watched = train(network(), *stripes, RECIPE, 0, device, Monitor(stripes[0][:9], score))
    assert outcome(watched)[1] == outcome(alone)[1] != outcome(train(network(), *stripes, RECIPE, 1, device))[1]


def test_repeatable_convolutions_leave_a_users_precision_as_it_was(monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "benchmark", True)
    for precision in ("ieee", "tf32"):
        cudnn.conv.fp32_precision = precision  # the last is torch's default
        with repeatable("cuda"):
            assert (cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision) == (False, True, "ieee")
        assert (cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision) == (True, False, precision)


@pytest.mark.parametrize("device", ["cpu", "simulated graphs", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_network_learns_the_probabilities_that_it_is_given(stripes, device, monkeypatch):
    graphs = simulate_graphs(monkeypatch) if device == "simulated graphs" else None
    device = "cpu" if graphs is not None else device
    images, labels = stripes
    targets = np.array([[0.7, 0.3, 0.0], [0.0, 0.7, 0.3], [0.3, 0.0, 0.7]])[labels]
    module, recipe = network(dropout=0), replace(RECIPES["modern"], label_smoothing=0).for_data(60, 30, 6, 0.02)
    log = train(module, images, targets, recipe, 0, device)
    assert np.abs(probabilities([module], images, device) - targets).mean() < 0.06
    assert log.curves["train_accuracy"][-1] > 0.9
    assert graphs is None or graphs[0].replays


def test_watching_is_rationed():
    assert watched_epochs(10, 60_000, 10_000) == set(range(1, 11))
    assert watched_epochs(300, 80, 20) == set(range(10, 301, 10))
    assert watched_epochs(4, 1000, 10_000) == {4}


def test_frozen_parameters_stay_as_they_were(stripes):
    module = network()
    module[0].requires_grad_(False)
    before = weights_of(module)
    recipe = RECIPES["transfer_paper"].for_data(60, epochs=1)
    after = train(module, *stripes, recipe, 0, "cpu").snapshots[-1]
    assert np.array_equal(after["0.weight"], before["0.weight"])
    assert not np.array_equal(after["5.weight"], before["5.weight"])


@pytest.fixture
def interrupt(stripes, tmp_path, monkeypatch):
    """Stops a training in its fifth epoch, and gives the watch that resumes it."""
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)

    def interrupted(device="cpu"):
        watch, epochs = Monitor(stripes[0][:9], score, tmp_path / "checkpoint"), iter(range(4))
        with pytest.raises(StopIteration):
            train(network(), *stripes, RECIPE, 0, device, replace(watch, score=lambda p: (next(epochs), score(p))[1]))
        return watch

    return interrupted


@pytest.mark.parametrize("device", DEVICES)
def test_a_resumed_training_repeats_no_epoch_and_gives_the_same_bytes(stripes, interrupt, device):
    watch, scored = interrupt(device), []
    resumed = train(
        network(), *stripes, RECIPE, 0, device, replace(watch, score=lambda p: scored.append(p) or score(p))
    )
    assert len(scored) == 2
    assert outcome(resumed) == outcome(train(network(), *stripes, RECIPE, 0, device, replace(watch, checkpoint=None)))


@pytest.mark.parametrize("damage", ["empty", "cut", "one bit", "another seed"])
def test_a_damaged_or_foreign_checkpoint_is_ignored(stripes, interrupt, damage):
    watch = interrupt()
    content = bytearray(watch.checkpoint.read_bytes())
    with np.load(watch.checkpoint) as archive:
        saved = next(archive[name] for name in archive if name.endswith("state/3"))
        content[content.index(saved.tobytes()) + 3] ^= damage == "one bit"
    watch.checkpoint.write_bytes(content[: {"empty": 0, "cut": len(content) // 2}.get(damage)])
    seed = int(damage == "another seed")
    fresh = train(network(), *stripes, RECIPE, seed, "cpu", replace(watch, checkpoint=None))
    assert outcome(train(network(), *stripes, RECIPE, seed, "cpu", watch)) == outcome(fresh)


def test_a_short_training_writes_no_checkpoint(stripes, tmp_path):
    train(network(), *stripes, RECIPE, 0, "cpu", Monitor(stripes[0], score, tmp_path / "checkpoint"))
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_that_cannot_be_written_does_not_stop_the_training(stripes, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    watch = Monitor(stripes[0], score, tmp_path / "missing" / "checkpoint")
    assert len(train(network(), *stripes, RECIPE, 0, "cpu", watch).rows) == 6


@pytest.mark.parametrize("device", DEVICES)
def test_streamed_images_give_the_same_bytes_and_are_read_a_batch_at_a_time(stripes, monkeypatch, device):
    class Guarded(Rows):
        def __getitem__(self, rows):
            assert len(self.index[rows]) <= RECIPE.batch_size
            return super().__getitem__(rows)

    whole = train(network(), *stripes, RECIPE, 0, device)
    monkeypatch.setattr(batches, "DEVICE_SHARE", 0)
    assert outcome(train(network(), Guarded(stripes[0], np.arange(60)), stripes[1], RECIPE, 0, device)) == outcome(
        whole
    )


def test_resized_images_too_many_for_memory_go_to_disk(stripes, monkeypatch):
    monkeypatch.setattr(batches, "HOST_BYTES", 100)
    images = batches.resized(stripes[0], (8, 8))
    assert isinstance(images, np.memmap)
    assert np.array_equal(images, resize(stripes[0], (8, 8)))


@pytest.mark.cuda
@pytest.mark.parametrize("capturable", [False, True])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_cuda_trains_to_the_cpu_result(stripes, capturable, optimizer):
    found = {}
    for device in ("cpu", "cuda"):
        module = network(dropout=0)
        train(module, *stripes, replace(EXACT, optimizer=optimizer), 0, device, capturable=capturable)
        found[device] = probabilities([module], stripes[0], device)
    np.testing.assert_allclose(found["cuda"], found["cpu"], atol=2e-3)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_graph_replays_what_eager_steps_compute(stripes, name):
    with seeded(0):
        module = build_network(name, Blueprint((16, 16), 3, 3, 8))
    eager, graph = (train(deepcopy(module), *stripes, RECIPE, 0, "cuda", capturable=flag) for flag in (False, True))
    assert graph.curves["train_loss"] == pytest.approx(eager.curves["train_loss"], rel=0.02)


@pytest.mark.cuda
def test_an_epoch_on_cuda_never_waits_for_the_device(stripes):
    step, feed = Step(network().cuda(), RECIPE, "cuda", cross_entropy), batches.Batches(*stripes, RECIPE, "cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in feed.epoch(0, np.random.default_rng(0)):
            step(*batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert step.totals[0] > 0
