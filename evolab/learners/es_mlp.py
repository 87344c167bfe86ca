"""The MLP, with its starting weights found by an evolution strategy."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from evolab.devices import resolve_device
from evolab.evolve.settings import Settings
from evolab.learners.base import Training
from evolab.learners.mlp import BIAS, MLP, SEARCH
from evolab.learners.parameters import check_choice, check_count

if TYPE_CHECKING:
    from evolab.learners.es_mlp_search import WeightSearch
    from evolab.learners.mlp_inputs import Inputs
    from evolab.nets.checkpoint import Checkpoint
    from evolab.nets.perceptron import Perceptron

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"recombination": "uniform", "step_size": 1.0, "random_steps": True},
}
CURVE_POINTS = 100


class EvolvedMLP(MLP):
    """`recombination`, `adaptation` and `step_size` come from the `preset` unless they are given."""

    def __init__(
        self,
        features: str = "pooled",
        size: int | None = None,
        pooling: str = "max",
        kernel: int = 3,
        stride: int = 3,
        padding: int = 0,
        hidden: int | list[int] | None = None,
        activation: str = "sigmoid",
        init: str = "normal",
        learning_rate: float = 0.1,
        steps: int = 1000,
        batch_size: int | None = None,
        strategy: str = "plus",
        generations: int = 200,
        mu: int = 500,
        offspring: int = 200,
        preset: str = "default",
        recombination: Literal["average", "uniform", "centroid", "none"] | None = None,
        adaptation: str | None = None,
        step_size: float | None = None,
        evolve: str = "output",
        search_batch: int | None = None,
        patience: int | None = None,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        network = hidden, activation, init, learning_rate, steps, batch_size
        super().__init__(features, size, pooling, kernel, stride, padding, *network, device, random_state)
        self.strategy = strategy
        self.generations = generations
        self.mu = mu
        self.offspring = offspring
        self.preset = preset
        self.recombination = recombination
        self.adaptation = adaptation
        self.step_size = step_size
        self.evolve = evolve
        self.search_batch = search_batch
        self.patience = patience

    def check_parameters(self) -> None:
        super().check_parameters()
        check_count("generations", self.generations, least=0)
        check_choice("preset", self.preset, PRESETS)
        check_choice("evolve", self.evolve, ("output", "all"))
        check_count("search_batch", self.search_batch, optional=True)
        self._settings()

    def _settings(self) -> Settings:
        given = {name: getattr(self, name) for name in ("recombination", "adaptation", "step_size")}
        chosen = PRESETS[self.preset] | {name: value for name, value in given.items() if value is not None}
        return Settings(self.strategy, self.mu, self.offspring, patience=self.patience, **chosen)

    def weight_search(self, X: Any, y: np.ndarray) -> "WeightSearch":
        """The search that a fit would begin with, not yet run, so that a study can batch it with others."""
        classes, labels = np.unique(y, return_inverse=True)
        training = Training(self._checked(X, reset=True), labels, len(classes), None, self._seed(), None)
        device = resolve_device(self.device)
        inputs = self._fitted_inputs(training, device)
        return self._search(*self._random_network(inputs.width, training, device), inputs, training)

    def _search(
        self, network: "Perceptron", scales: list[float], inputs: "Inputs", training: Training
    ) -> "WeightSearch":
        from evolab.learners.es_mlp_search import Course, WeightSearch
        from evolab.learners.mlp_inputs import Batches

        settings = self._settings()
        # A zero start has no spread of its own, and without one every random draw would be the same.
        spread = settings.step_size if self.init == "zero" else scales[-1]
        course = Course(settings, self.generations, spread, self.evolve == "all")
        batches = Batches(len(training.labels), self.search_batch, (training.seed, SEARCH))
        return WeightSearch(course, network, scales, BIAS, inputs, training.labels, batches, training.seed)

    def _improve_start(
        self, network: "Perceptron", scales: list[float], inputs: "Inputs", training: Training, checkpoint: "Checkpoint"
    ) -> int:
        search = self._search(network, scales, inputs, training)
        evaluations, losses = search.run(checkpoint)
        shown = np.unique(np.linspace(0, len(losses) - 1, CURVE_POINTS + 1).round().astype(int))
        self.tables_["search"] = {"evaluations": evaluations[shown].tolist(), "best_loss": losses[shown].tolist()}
        return int(evaluations[-1]) * search.genes * int(search.batches.size)
