"""A perceptron's weights as a genome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from evolab.errors import InputError
from evolab.evolve.objectives import LinearLoss, NetworkLoss
from evolab.evolve.search import Result, Search
from evolab.evolve.settings import GENERATIONS, MU, OFFSPRING, STEP_SIZE, Completed, Settings
from evolab.learners.mlp.feature_rows import FeatureRows, RowSampler
from evolab.learners.mlp.perceptron import Perceptron
from evolab.machine import process_memory
from evolab.nets.checkpoint import Checkpoint, Tensors, as_arrays
from evolab.progress_bar import advance, stage

BATCHED_GENES = 2**22  # in a run's whole population; a larger one keeps a GPU busy by itself


@dataclass(frozen=True)
class Course:
    """How a search is to run, apart from its data and seed."""

    settings: Settings
    generations: int | None
    evaluations: int | None
    spread: float  # of the first output matrices
    hidden_spread: float  # of the other first matrices, in units of their scales
    whole: bool  # evolve all matrices, not only the output's


class WeightSearch:
    """Evolves the output matrix of `network`, or all its matrices, in place.

    A hidden layer's genes are its weights in units of its entry in `scales`, so that one step size suits any width.
    """

    def __init__(
        self,
        course: Course,
        network: Perceptron,
        scales: list[float],
        bias: float,
        inputs: FeatureRows,
        labels: np.ndarray,
        batches: RowSampler,
        seed: int,
    ) -> None:
        self.course, self.network, self.seed = course, network, seed
        self.inputs, self.labels, self.batches = inputs, labels, batches
        self.weights = network.weights if course.whole else network.weights[-1:]
        self.scales = [*scales[:-1], 1.0] if course.whole else [1.0]
        self.genes = sum(weight.numel() for weight in self.weights)
        # The paper's N(0, 1) spreads the first sample far too widely to serve as a first step.
        self.settings = course.settings.completed(self.genes, STEP_SIZE)
        advice = "Lower mu, offspring or hidden, or use evolve = 'output'."
        check_population_fits(self.genes, self.settings, self.weights[0].device, advice)
        self.generations = self._planned_generations()
        widths = [len(weight) for weight in self.weights]
        self.loss: LinearLoss | NetworkLoss
        if course.whole:
            self.loss = NetworkLoss(*self.batch(0), widths, self.scales, bias, network.activation.forward)
        else:  # the output biases are all equal, so the softmax ignores them
            self.loss = LinearLoss(*self.batch(0), widths[0])

    def _planned_generations(self) -> int:
        generations, evaluations, noisy = self.course.generations, self.course.evaluations, not self.batches.full
        if evaluations is None:
            if generations is not None:
                return generations
            evaluations = MU + GENERATIONS * (MU + OFFSPRING if noisy else OFFSPRING)
        within = self.settings.generations_within(evaluations, noisy)
        return within if generations is None else min(generations, within)

    def evaluations_by(self, generation: int) -> int:
        """How many candidates have been scored by the end of `generation`."""
        return self.settings.mu + generation * self.settings.evaluations_a_generation(not self.batches.full)

    @property
    def company(self) -> tuple | None:
        """What the searches of one batch must share; None for one that would gain nothing there, or round otherwise."""
        settings = self.settings
        small = isinstance(self.loss, LinearLoss) and self.loss.small
        few_genes = self.genes * (settings.mu + settings.offspring) <= BATCHED_GENES
        if small and few_genes and self.batches.full and settings.promises("batchable"):
            return self.course, self.batches.rows, self.weights[0].shape
        return None

    @staticmethod
    def checkpoints_together(searches: Sequence["WeightSearch"]) -> list[dict[str, np.ndarray]]:
        """Run searches of one `company` as a batch. Each one's fit finds its result in a checkpoint of these arrays."""
        return [as_arrays({"found": found}) for found in _found_together(searches)]

    def batch(self, generation: int) -> tuple[Tensor, Tensor]:
        """The inputs of the evolved layers, and the labels, on which `generation` is scored."""
        rows = self.batches[generation]
        inputs = self.inputs[rows]
        if not self.course.whole:
            inputs = self.network.onward(self.network.first_layer(inputs))[-2].T
        return inputs, torch.from_numpy(self.labels[rows]).to(inputs.device)

    def run(self, checkpoint: Checkpoint) -> np.ndarray:
        """Returns the best loss of the first sample and after each generation that was run."""
        if "found" not in checkpoint.parts:
            search = self.opened(self.loss, [self.seed])
            if "search" in checkpoint.parts:
                search.restore(checkpoint.parts.pop("search"))
            resumable, counted = self.settings.strategy_class().resumable(), 0

            def note(search: Search) -> None:
                nonlocal counted
                if resumable:
                    checkpoint.offer("search", search.state)
                advance(search.generation - counted)
                counted = search.generation

            search.callback = note
            with stage("generations", self.generations):
                checkpoint.parts["found"] = _found(search.run().result(), 0)
        found = checkpoint.parts["found"]
        layers = found["best"].split([weight.numel() for weight in self.weights])
        for weight, genes, scale in zip(self.weights, layers, self.scales, strict=True):
            weight.copy_(genes.view_as(weight) * scale)
        return found["history"].numpy()

    def opened(self, loss: LinearLoss | NetworkLoss, seeds: list[int]) -> Search:
        """A new search on `loss`, with one run for each seed."""
        settings = replace(self.course.settings, step_size=self.settings.step_size)
        budget = self.evaluations_by(self.generations)
        start = torch.cat([weight.flatten() / scale for weight, scale in zip(self.weights, self.scales, strict=True)])
        # Hidden layers stay near the seed's weights: averaging independent draws would shrink them to nothing.
        spreads = torch.full_like(start, self.course.hidden_spread)
        outputs = self.weights[-1].numel()
        start[-outputs:], spreads[-outputs:] = 0, self.course.spread
        resample = None if self.batches.full else lambda generation: loss.show(*self.batch(generation))
        return Search(
            loss, start, settings, seed=seeds, spread=spreads, evaluations=budget, resample=resample, graph=True
        )


def check_population_fits(genes: int, settings: Completed, device: torch.device, advice: str) -> None:
    """Raise `InputError`, which ends with `advice`, if the candidates of a search would not fit into memory."""
    needed = 4 * genes * (3 * settings.mu + 5 * settings.offspring)
    memory = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else process_memory()
    if needed > memory:
        raise InputError(
            f"Evolving {genes:,} weights needs about {needed / 1e9:.0f} GB, and there are {memory / 1e9:.0f}. {advice}"
        )


def _found_together(searches: Sequence[WeightSearch]) -> list[Tensors]:
    """What each of the searches, which share one `company`, would find alone."""
    first = searches[0]
    inputs, labels = map(torch.stack, zip(*(search.batch(0) for search in searches), strict=True))
    batched = first.opened(LinearLoss(inputs, labels, len(first.weights[0])), [search.seed for search in searches])
    result = batched.run().result()
    return [_found(result, run) for run in range(len(searches))]


def _found(result: Result, run: int) -> Tensors:
    points = int(result.generations[run]) + 1
    found = {"best": result.best[run], "history": result.history[run, :points]}
    return {name: tensor.cpu() for name, tensor in found.items()}
