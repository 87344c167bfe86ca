"""The MLP, with its starting weights found by an evolution strategy."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from evolab.devices import resolve_device
from evolab.evolve.settings import STEP_SIZE, Settings
from evolab.learners.base import Training
from evolab.learners.mlp.mlp import BIAS, MLP, SEARCH
from evolab.parameters import check_choice, check_count

if TYPE_CHECKING:
    from evolab.learners.mlp.feature_rows import FeatureRows, RowSampler
    from evolab.learners.mlp.perceptron import Perceptron
    from evolab.learners.mlp.weight_search import WeightSearch
    from evolab.nets.checkpoint import Checkpoint

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"recombination": "uniform", "step_size": 1.0, "random_steps": True},
}
CURVE_POINTS = 100


@dataclass(kw_only=True, repr=False, eq=False)
class EvolvedMLP(MLP):
    """The learner "es_mlp": the same perceptron as "mlp", with starting weights that an evolution strategy finds.

    The search minimises the training cross-entropy. `help(evolab.evolve.Settings)` describes its settings in full.

    Parameters:
        strategy (default 'plus'): The name of a built-in strategy, such as "plus", "comma", "random" or "cmaes", your
            own subclass of `evolab.evolve.Strategy`, or its import path "module:Name".
        options (default None): Keyword arguments for the strategy and the operators, such as {"F": 0.7}.
        evaluations (default None): The most candidates that the search may score. If `generations` is None too, every
            strategy gets what "plus" spends in 200 generations by default: 40,500, or 140,500 on mini-batches.
        generations (default None): The most generations that the search may run.
        mu (default None): The size of the first sample, and the number of parents. None takes the strategy's default,
            which is 500 for "plus".
        offspring (default None): The number of children in a generation. None takes the strategy's default, which is
            200 for "plus".
        preset (default 'default'): "default" averages two parents and starts with steps of 0.1. "paper" takes uniform
            crossover and first steps of |N(0, 1)|.
        recombination (default None): "average", "uniform", "centroid", "none", or your own operator or its import path.
            None takes the preset's.
        mutation (default 'gaussian'): "gaussian", or your own operator or its import path.
        adaptation (default None): "per_gene", "single", "one_fifth" or "fixed". None takes the preset's, which is
            "per_gene".
        step_size (default None): The first standard deviation of a mutation. None takes the preset's, or else the
            strategy's own, or else 0.1.
        evolve (default 'output'): Whether to evolve the "output" matrix or "all" matrices. Biases are never evolved.
        search_batch (default None): How many rows score a generation. None means all rows if there are at most 1,000,
            and otherwise 256. With fewer than all rows, the parents are scored again in each generation.
        patience (default None): End the search after this many generations without a new best.
        restarts (default 0): How often a search that has converged or is out of patience starts again, with twice the
            population. The search must then score all rows.
        features (default 'pooled'): "pixels", "pooled" grey pixels, or the name or path of a pretrained backbone. A
            feature table is used as it is.
        size (default None): Larger images are shrunk to this longer side. None means 32 for "pixels", 121 for "pooled",
            and a backbone's own size.
        pooling (default 'max'): How "pooled" features reduce each window: "max", "min" or "mean".
        kernel (default 3): The side of a pooling window.
        stride (default 3): The step between pooling windows.
        padding (default 0): How many pixels are added on each side before pooling, by repeating the edge.
        hidden (default None): The width of the hidden layer, or a list of widths. None means sqrt(inputs * classes),
            and at least 16.
        activation (default 'sigmoid'): "sigmoid", "tanh" or "relu". On pixels, use "relu" together with init="glorot".
        init (default 'normal'): "normal" draws the weights from N(0, 1), "zero" does the same but sets the output
            matrix to zero, and "glorot" uses a deviation of sqrt(2 / (inputs + outputs)). Biases start at 0.1.
        learning_rate (default 0.1): The rate of plain gradient descent on the mean cross-entropy.
        steps (default 1000): The number of gradient steps.
        batch_size (default None): How many rows each step draws afresh. None means all rows if there are at most 1,000,
            and otherwise 256.
        device (default 'auto'): "cpu", "cuda" or "mps"; "auto" takes a GPU if there is one.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        start_loss_: The training loss before the first gradient step.
        tables_: "training" holds the loss and accuracy at about 40 steps. "search" holds the best loss against the
            evaluations, up to the whole budget.
    """

    strategy: str | type = "plus"
    options: dict[str, Any] | None = None
    evaluations: int | None = None
    generations: int | None = None
    mu: int | None = None
    offspring: int | None = None
    preset: str = "default"
    recombination: Literal["average", "uniform", "centroid", "none"] | str | Callable[..., Any] | None = None
    mutation: str | Callable[..., Any] = "gaussian"
    adaptation: str | None = None
    step_size: float | None = None
    evolve: str = "output"
    search_batch: int | None = None
    patience: int | None = None
    restarts: int = 0
    planned_size = None  # type: ignore[assignment]  # the count of "mlp" would leave out the search

    def check_parameters(self) -> None:
        """Check the settings of the network and of the search."""
        super().check_parameters()
        check_count("generations", self.generations, least=0, optional=True)
        check_count("evaluations", self.evaluations, optional=True)
        check_choice("preset", self.preset, PRESETS)
        check_choice("evolve", self.evolve, ("output", "all"))
        check_count("search_batch", self.search_batch, optional=True)
        self._settings()

    def _fit(self, training: Training) -> None:
        super()._fit(training)
        if not self._search_batches(training).full:
            # The best of many candidates on one mini-batch is partly luck, and more so in a larger population.
            self.tables_["search"]["best_loss"][-1] = self.start_loss_

    def _search_batches(self, training: Training) -> "RowSampler":
        from evolab.learners.mlp.feature_rows import RowSampler

        return RowSampler(len(training.labels), self.search_batch, (training.seed, SEARCH))

    def _settings(self) -> Settings:
        given = {setting.name: getattr(self, setting.name, None) for setting in fields(Settings)}
        return Settings(**PRESETS[self.preset] | {name: value for name, value in given.items() if value is not None})

    def batchable_search(self, X: Any, y: np.ndarray) -> "WeightSearch":
        """The search that a fit would begin with, not yet run, so that a study can batch it with others."""
        training = self._training(X, y)
        device = resolve_device(self.device)
        inputs = self._fitted_inputs(training, device)
        return self._search(*self._random_network(inputs.width, training, device), inputs, training)

    def _search(
        self, network: "Perceptron", scales: list[float], inputs: "FeatureRows", training: Training
    ) -> "WeightSearch":
        from evolab.learners.mlp.weight_search import Course, WeightSearch

        settings = self._settings()
        step = settings.step_size or STEP_SIZE
        # A zero start has no spread of its own, and without one every random draw would be the same.
        spread = step if self.init == "zero" else scales[-1]
        course = Course(settings, self.generations, self.evaluations, spread, step, self.evolve == "all")
        batches = self._search_batches(training)
        return WeightSearch(course, network, scales, BIAS, inputs, training.labels, batches, training.seed)

    def _improve_start(
        self,
        network: "Perceptron",
        scales: list[float],
        inputs: "FeatureRows",
        training: Training,
        checkpoint: "Checkpoint",
    ) -> int:
        search = self._search(network, scales, inputs, training)
        losses = search.run(checkpoint)
        # A search that ends early keeps its last loss, so that the rows mean the same for every seed.
        shown = np.unique(np.linspace(0, search.generations, CURVE_POINTS + 1).round().astype(int))
        self.tables_["search"] = {
            "evaluations": [search.evaluations_by(generation) for generation in shown.tolist()],
            "best_loss": losses[shown.clip(max=len(losses) - 1)].tolist(),
        }
        return search.evaluations_by(len(losses) - 1) * search.genes * int(search.batches.size)
