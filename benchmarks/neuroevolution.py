"""All the weights of a 784-128-10 MLP on MNIST: evolved by evolab, evolved by evosax, and trained by Adam.

All three get the same centred pixels and the same kind of first weights. It needs `pip install -e ".[bench]"`.
`python -m benchmarks.neuroevolution` repeats the choice of the peers' settings, which reads no test image.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import torch
from torch import nn

import evolab
from benchmarks.measure import Measurement, timed
from evolab.learners.neuroevolution.evolvers import UnitEvolver

HIDDEN, TRAINED, VALIDATED = 128, 60_000, 10_000
FIRST_GOAL, LAST_GOAL = 0.90, 0.97
PEER_SECONDS, TUNING_SECONDS = 180, 20
ADAM_RATE, ADAM_DECAY, ADAM_ROWS = 0.003, 0.3, 256
ADAM_STEP_OPERATIONS = 3 * (784 + 10) * HIDDEN * ADAM_ROWS
LOOK_EVERY = 20  # generations


@dataclass(frozen=True)
class Data:
    images: np.ndarray
    labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        train, test = (part.reshape(len(part), -1) / np.float32(255) for part in (self.images, self.test_images))
        mean = train.mean(0)
        return 4 * (train - mean), 4 * (test - mean)


def mnist(validation: bool = False) -> Data:
    data = evolab.load("mnist")
    cut = TRAINED - VALIDATED if validation else TRAINED
    images, labels, held = np.array(data.images), np.array(data.labels), slice(cut, cut + VALIDATED)
    return Data(images[:cut], labels[:cut], images[held], labels[held])


def network() -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(784, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 10))


@dataclass(frozen=True)
class Peer:
    """Settings of evosax's Open_ES with Adam."""

    population: int = 128
    sigma: float = 0.01
    rate: float = 0.003
    rows: int = 128
    anneal: int = 400  # generations over which the rate falls to a tenth


TUNED = Peer(population=128, sigma=0.0025, rate=0.006, rows=512, anneal=400)


def evosax_curve(data: Data, peer: Peer, clock: Callable[[], float]) -> Iterator[tuple[float, float]]:
    """The seconds spent and the accuracy, without end. Preparing, compiling and testing are not counted."""
    import jax
    import optax
    from evosax.algorithms import Open_ES

    train, test = data.tables()
    first = [parameter.detach().numpy().T.copy() for parameter in network().parameters()]
    optimizer = optax.adam(optax.linear_schedule(peer.rate, peer.rate / 10, peer.anneal))
    search = Open_ES(peer.population, first, optimizer=optimizer, std_schedule=optax.constant_schedule(peer.sigma))

    def logits(weights, inputs):
        return jax.nn.relu(inputs @ weights[0] + weights[1]) @ weights[2] + weights[3]

    def loss(weights, inputs, labels):
        return optax.softmax_cross_entropy_with_integer_labels(logits(weights, inputs), labels).mean()

    @jax.jit
    def generation(state, key, inputs, labels):
        key, asking, telling = jax.random.split(key, 3)
        population, state = search.ask(asking, state, search.default_params)
        losses = jax.vmap(loss, (0, None, None))(population, inputs, labels)
        return search.tell(telling, population, losses, state, search.default_params)[0], key

    stream, key = np.random.default_rng(0), jax.random.key(0)
    state = search.init(key, first, search.default_params)

    def advanced(state, key):
        rows = stream.integers(len(train), size=peer.rows)
        return jax.block_until_ready(generation(state, key, train[rows], data.labels[rows]))

    for _ in range(2):  # the first state has other types than the later ones, so it compiles twice
        state, key = advanced(state, key)
    seconds = 0.0
    while True:
        start = clock()
        while clock() - start < 0.5:
            state, key = advanced(state, key)
        seconds += clock() - start
        yield seconds, float((np.argmax(logits(search.get_mean(state), test), 1) == data.test_labels).mean())


def evolab_curve(data: Data) -> tuple[list[tuple[float, float]], int]:
    """The seconds and accuracies of one fit with the defaults, and its operations. Only the testing is not counted."""
    curve, testing, advance = [], [0.0], UnitEvolver.advance
    test = []

    def watched(evolver: UnitEvolver, generation: int) -> None:
        advance(evolver, generation)
        if generation % LOOK_EVERY == 0 and (not curve or curve[-1][1] < LAST_GOAL):
            now = time.perf_counter()
            if not test:
                test.append(evolver.body.inputs_of(data.test_images)(np.arange(len(data.test_labels))))
            predicted = evolver.body.network(test[0]).argmax(1).numpy()
            curve.append((now - start - testing[0], float((predicted == data.test_labels).mean())))
            testing[0] += time.perf_counter() - now

    model = evolab.learner("neuroevolution", device="cpu", random_state=0)
    with mock.patch.object(UnitEvolver, "advance", watched):
        start = time.perf_counter()
        model.fit(data.images, data.labels)
    curve.append((time.perf_counter() - start - testing[0], model.score(data.test_images, data.test_labels)))
    return curve, model.size_.training_operations


def with_adam(data: Data, steps: int, rate: float = ADAM_RATE, decay: float = ADAM_DECAY) -> tuple[float, float]:
    """The seconds and the accuracy of gradient descent whose rate falls to zero, as evolab's does."""
    train, test = map(torch.from_numpy, data.tables())
    labels, model = torch.from_numpy(data.labels).long(), network()
    optimiser = torch.optim.AdamW(model.parameters(), rate, weight_decay=decay, fused=True)

    def descend() -> None:
        for step, rows in enumerate(torch.randint(len(train), (steps, ADAM_ROWS))):
            optimiser.param_groups[0]["lr"] = rate * (1 - step / steps)
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(train.index_select(0, rows)), labels[rows]).backward()
            optimiser.step()

    return timed(descend)[0], float((model(test).argmax(1).numpy() == data.test_labels).mean())


def run() -> Iterator[Measurement]:
    data = mnist()
    evolab.learner("neuroevolution", generations=1, device="cpu").fit(data.images[:500], data.labels[:500])  # imports
    curve, operations = evolab_curve(data)
    (seconds, accuracy), job = curve[-1], "Evolving a 784-128-10 MLP on MNIST, CPU"
    first, last = (
        next((spent for spent, found in curve if found >= goal), seconds) for goal in (FIRST_GOAL, LAST_GOAL)
    )
    quality = f"{accuracy:.2%} of the test images" + (f", and 97% after {last:.1f} s" if accuracy >= LAST_GOAL else "")
    yield Measurement(f"{job}: the whole fit", seconds, target="180 s", quality=quality, as_good=accuracy >= LAST_GOAL)

    steps = operations // ADAM_STEP_OPERATIONS
    equal = with_adam(data, steps)[1]
    for length in (steps // share for share in (32, 16, 8, 4, 2, 1)):
        adam_seconds, reached = with_adam(data, length)
        if reached >= accuracy:
            break
    quality = f"Adam reaches {reached:.2%} with {length / steps:.0%} of the operations, and {equal:.2%} with as many"
    yield Measurement(f"{job}: to {accuracy:.2%}", seconds, "gradient descent with Adam", adam_seconds, quality=quality)

    looks = evosax_curve(data, TUNED, time.perf_counter)
    spent, found = next(look for look in looks if look[1] >= FIRST_GOAL or look[0] >= PEER_SECONDS)
    quality = f"evosax has {found:.2%} by then; only evolab's time includes preparing the images"
    yield Measurement(f"{job}: to 90%", first, "evosax's Open_ES, tuned", spent, "10x", quality, accuracy >= FIRST_GOAL)


def tune_evosax(data: Data) -> None:
    """Halve or double one setting at a time while that raises the accuracy after `TUNING_SECONDS` of CPU time."""
    best, scores = Peer(), {}

    def score(peer: Peer) -> float:
        if peer not in scores:
            curve = evosax_curve(data, peer, time.process_time)
            scores[peer] = next(accuracy for seconds, accuracy in curve if seconds >= TUNING_SECONDS)
            print(f"{peer}: {scores[peer]:.2%}", flush=True)
        return scores[peer]

    for name in ("rate", "population", "rows", "sigma", "anneal", "rate"):
        for factor in (0.5, 2):
            while True:
                value = getattr(best, name)
                other = replace(best, **{name: type(value)(value * factor)})
                if score(other) <= score(best):
                    break
                best = other
    print(f"Best: {best}")


def tune_adam(data: Data) -> None:
    for rate in (0.001, 0.003, 0.01):
        for decay in (0.03, 0.3):
            print(f"Adam at {rate}, with a weight decay of {decay}: {with_adam(data, 3000, rate, decay)[1]:.2%}")


if __name__ == "__main__":
    tune_adam(mnist(validation=True))
    tune_evosax(mnist(validation=True))
