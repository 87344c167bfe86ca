"""The (mu + lambda) search for an output layer, beside the same search in EvoTorch and DEAP."""

import math
import os
import random
from collections.abc import Callable
from dataclasses import dataclass
from statistics import mean

import numpy as np
import torch
from torch import Tensor

from benchmarks.measure import Measurement, captures, devices, timed
from evolab.evolve import Settings, minimize
from evolab.evolve.evotorch_import import import_evotorch
from evolab.evolve.objectives import LinearLoss

PAPER = Settings().completed(genes=1260)
PEER_LOGITS = 2**26  # scored at once by the peer, which would otherwise need a gigabyte for 60,000 rows


@dataclass(frozen=True)
class Job:
    name: str
    rows: int = 160
    width: int = 126
    classes: int = 10
    generations: int = 200
    runs: int = 1
    repeats: int = 3

    def data(self, device: str) -> tuple[Tensor, Tensor]:
        """Nearly saturated sigmoid units, as the paper's N(0, 1) hidden weights give."""
        generator = torch.Generator().manual_seed(0)
        hidden = (8 * torch.randn(self.runs, self.rows, self.width, generator=generator)).sigmoid()
        labels = torch.randint(self.classes, (self.runs, self.rows), generator=generator)
        return hidden.to(device), labels.to(device)


def with_evolab(hidden: Tensor, labels: Tensor, job: Job, generations: int) -> float:
    start = hidden.new_zeros(job.classes * job.width)
    loss = LinearLoss(hidden, labels, job.classes)
    return float(minimize(loss, start, generations, seed=range(job.runs), graph=True).loss.mean())


def rates(genes: int) -> tuple[float, float]:
    return (2 * genes) ** -0.5, (2 * math.sqrt(genes)) ** -0.5


def with_evotorch(hidden: Tensor, labels: Tensor, job: Job, generations: int) -> float:
    os.environ.setdefault("EVOTORCH_VERBOSE_LEVEL", "0")
    import_evotorch()
    from evotorch import Problem, SolutionBatch
    from evotorch.algorithms import GeneticAlgorithm
    from evotorch.operators import CopyingOperator

    genes, device = job.classes * job.width, hidden.device
    shared_rate, own_rate = rates(genes)
    true_logits = hidden.new_zeros(job.classes, job.width).index_add_(0, labels, hidden).flatten()

    def cross_entropy(genomes: Tensor) -> Tensor:
        weights = genomes[:, :genes].clone()
        total = -(weights @ true_logits)
        for part in hidden.split(PEER_LOGITS // (len(weights) * job.classes)):
            total += (weights.view(-1, job.width) @ part.T).view(len(weights), job.classes, -1).logsumexp(1).sum(1)
        return total / job.rows

    class Breed(CopyingOperator):
        def _do(self, parents: SolutionBatch) -> SolutionBatch:
            pool = parents.access_values(keep_evals=True)
            mothers, fathers = torch.randint(len(pool), (2, PAPER.offspring), device=device)
            children = SolutionBatch(like=parents, popsize=PAPER.offspring, empty=True)
            genomes = torch.index_select(pool, 0, mothers, out=children.access_values())
            weights, steps = genomes.lerp_(pool.index_select(0, fathers), 0.5).split(genes, 1)
            noise = torch.randn(2, PAPER.offspring, genes, device=device)
            shared = torch.randn(PAPER.offspring, 1, device=device)
            steps *= noise[0].mul_(own_rate).add_(shared, alpha=shared_rate).exp_()
            weights.addcmul_(steps, noise[1])
            return children

    shape = {"solution_length": 2 * genes, "initial_bounds": (0, 1), "device": device}
    problem = Problem("min", cross_entropy, vectorized=True, store_solution_stats=False, **shape)
    search = GeneticAlgorithm(problem, operators=[Breed(problem)], popsize=PAPER.mu, elitist=True, re_evaluate=False)
    weights, steps = search.population.access_values().split(genes, 1)
    weights.normal_()
    steps.fill_(PAPER.step_size)
    search.run(generations)
    return float(search.population.evals.min())


def with_deap(hidden: Tensor, labels: Tensor, job: Job, generations: int) -> float:
    from deap import base, tools

    genes, rng = job.classes * job.width, np.random.default_rng(0)
    shared_rate, own_rate = rates(genes)
    columns = hidden.T.contiguous().numpy()
    true_logits = hidden.new_zeros(job.classes, job.width).index_add_(0, labels, hidden).flatten().numpy()

    class Loss(base.Fitness):
        weights = (-1.0,)

    class Network:
        def __init__(self, weights: np.ndarray, steps: np.ndarray) -> None:
            logits = weights.reshape(job.classes, -1) @ columns
            top = logits.max(0)
            total = (np.log(np.exp(logits - top).sum(0)) + top).sum() - weights @ true_logits
            self.weights, self.steps, self.fitness = weights, steps, Loss((float(total) / job.rows,))

    def breed(mother: Network, father: Network) -> Network:
        noise = rng.standard_normal((2, genes), np.float32)
        factors = np.exp(own_rate * noise[0] + (shared_rate * rng.standard_normal() - math.log(2)))
        steps = (mother.steps + father.steps) * factors
        return Network((mother.weights + father.weights) / 2 + steps * noise[1], steps)

    first_steps = np.full(genes, PAPER.step_size, np.float32)
    population = [Network(weights, first_steps) for weights in rng.standard_normal((PAPER.mu, genes), np.float32)]
    for _ in range(generations):
        population += [breed(*tools.selRandom(population, 2)) for _ in range(PAPER.offspring)]
        population = tools.selBest(population, PAPER.mu)
    return population[0].fitness.values[0]


PEERS: dict[str, Callable[[Tensor, Tensor, Job, int], float]] = {"EvoTorch": with_evotorch, "DEAP": with_deap}


def compare(job: Job, device: str, peer: str, target: str) -> Measurement:
    title = f"(mu+lambda), {job.name}, {job.generations} generations, {device.upper()}"
    if device not in devices():
        return Measurement(title, None, peer, None, target)
    hidden, labels = job.data(device)

    def theirs(generations: int) -> float:
        torch.manual_seed(0)
        random.seed(0)
        return mean(PEERS[peer](*run, job, generations) for run in zip(hidden, labels, strict=True))

    # Imports and the libraries' own set-up count for neither side; capturing the CUDA graph counts for evolab.
    with_evolab(hidden, labels, job, 1)
    theirs(1)
    with captures() as captured:
        seconds, loss = timed(lambda: with_evolab(hidden, labels, job, job.generations), job.repeats)
    peer_seconds, peer_loss = timed(lambda: theirs(job.generations), job.repeats)
    quality = f"best loss {loss:.2f} against {peer_loss:.2f}", loss < 1.05 * peer_loss
    return Measurement(title, seconds, peer, peer_seconds, target, *quality, min(captured, default=0))


def run() -> list[Measurement]:
    paper = Job("paper size")
    large = [
        Job("60,000 rows", rows=60_000, generations=5, repeats=1),
        Job("100 classes", rows=1000, width=400, classes=100, generations=10, repeats=1),
    ]
    return [
        compare(paper, "cpu", "EvoTorch", "4x"),
        compare(paper, "cpu", "DEAP", "10x"),
        compare(paper, "cuda", "EvoTorch", "10x"),
        compare(Job("ten runs batched", runs=10), "cuda", "EvoTorch", "40x"),
        *(compare(job, device, "EvoTorch", "2x") for job in large for device in ("cpu", "cuda")),
    ]
