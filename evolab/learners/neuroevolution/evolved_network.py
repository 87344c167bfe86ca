"""A network whose weights are all evolved, with no gradient."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from evolab.data.balancing import ACCURACY, BALANCED_ACCURACY
from evolab.data.rows import Samples
from evolab.devices import resolve_device
from evolab.errors import InputError, unknown
from evolab.evolve.settings import Settings
from evolab.learners.base import Learner, Training, input_table
from evolab.learners.mlp.mlp import MLP, SEARCH
from evolab.learners.networks.cnn import CNN
from evolab.nets.architectures.by_name import ARCHITECTURES
from evolab.nets.size import Size
from evolab.parameters import check_choice, check_count, check_flag

if TYPE_CHECKING:
    from torch import nn

    from evolab.learners.neuroevolution.evolvers import Evolver

PERCEPTRON, OPENAI_ES = "mlp", "openai_es"
# The noise on a unit. A count of errors changes only where the noise turns a decision, so it needs more.
UNIT_STEPS = {"log_loss": 0.3, ACCURACY: 0.8, BALANCED_ACCURACY: 0.8}
UNIT_OPTIONS = {"learning_rate": 0.05, "weight_decay": 0.01}
CANDIDATE_OPTIONS = {"learning_rate": 0.2}  # whole candidates leave far fewer generations
UNIT_OFFSPRING = 32
PASSES, LEAST_GENERATIONS, MOST_OPERATIONS = 40, 400, 1e12  # the default budget


@dataclass(repr=False, eq=False)
class EvolvedNetwork(Learner):
    """The learner "neuroevolution": it evolves all the weights of a network, and computes no gradient.

    `help(evolab.evolve.Settings)` describes the settings of the search in full.

    Parameters:
        architecture (default 'mlp'): "mlp", or any architecture of "cnn", among them "package.module:Class".
        objective (default 'log_loss'): What the search improves: "log_loss", "accuracy" or "balanced_accuracy".
        hidden (default 128): The width of an MLP's hidden layer, or a list of widths.
        activation (default 'relu'): An MLP's activation: "relu", "tanh" or "sigmoid".
        features (default 'pixels'): What an MLP reads: "pixels", "pooled" grey pixels, or the name or path of a
            pretrained backbone, which is not evolved. A feature table is used as it is.
        width (default None): The number of base channels of another architecture. None takes the architecture's.
        arguments (default None): Further arguments for the constructor of your own module, by name.
        size (default None): Larger images are shrunk to this longer side. None chooses as "mlp" or "cnn" does.
        strategy (default 'openai_es'): The name of a built-in strategy, your own subclass of `evolab.evolve.Strategy`,
            or its import path "module:Name".
        unit_noise (default True): Whether "openai_es" gives each image its own mirrored pairs, and draws only the
            noise's effect on each unit. With False it scores whole candidates, as all other strategies do.
        options (default None): Keyword arguments for the strategy and the operators. "openai_es" takes
            "learning_rate", "weight_decay" and "anneal", which by default is the whole search.
        evaluations (default None): The most evaluations, each of which scores a network on every row of a batch.
        generations (default None): The most generations. If `evaluations` is None too, the search makes 40 passes over
            the training rows and at least 400 generations, but spends no more than 1e12 multiply-adds.
        batch_size (default None): The number of rows that score a generation. None means 256 for an MLP, and else 64.
        offspring (default None): The number of children in a generation. With unit noise, it is the even number of
            networks that score each image, and None means 32. Otherwise None takes the strategy's default.
        step_size (default None): The standard deviation of the noise. With unit noise, None means 0.3 for log loss and
            0.8 for the accuracies, and a deep network's inner layers get less, by their effect on the logits.
            Otherwise None takes the strategy's, or 0.1.
        mu (default None): The size of the first sample, and the number of parents. None takes the strategy's default.
        recombination (default 'average'): "average", "uniform", "centroid", "none", or your own operator or its path.
        mutation (default 'gaussian'): "gaussian", or your own operator or its import path.
        adaptation (default 'per_gene'): "per_gene", "single", "one_fifth" or "fixed".
        patience (default None): End the search after this many generations without a new best.
        restarts (default 0): How often a search that has converged or is out of patience starts again, with twice the
            population. The search must then score all rows.
        device (default 'auto'): "cpu", "cuda" or "mps"; "auto" takes a GPU if there is one.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        model_: The "mlp" or "cnn" that holds the evolved weights.
        tables_: "search" holds the log loss on fixed training rows against the evaluations, whatever the objective.
            "training" holds that loss and the accuracy by generation.
    """

    architecture: str = PERCEPTRON
    objective: str = "log_loss"
    hidden: int | list[int] = 128
    activation: str = "relu"
    features: str = "pixels"
    width: int | None = None
    size: int | None = None
    strategy: str | type = OPENAI_ES
    unit_noise: bool = True
    options: dict[str, Any] | None = None
    evaluations: int | None = None
    generations: int | None = None
    batch_size: int | None = None
    offspring: int | None = None
    step_size: float | None = None
    mu: int | None = None
    recombination: Literal["average", "uniform", "centroid", "none"] | str | Callable[..., Any] = "average"
    mutation: str | Callable[..., Any] = "gaussian"
    adaptation: str = "per_gene"
    patience: int | None = None
    restarts: int = 0
    device: str = "auto"
    arguments: dict[str, Any] | None = None

    @property
    def needs_images(self) -> bool:
        """Only the MLP takes a feature table."""
        return self.architecture != PERCEPTRON

    def check_parameters(self) -> None:
        """Check the settings of the network and of the search."""
        if callable(self.architecture):
            raise InputError("Give architecture as an import path, such as 'package.module:Class', not as an object.")
        if self.architecture not in (PERCEPTRON, *ARCHITECTURES) and ":" not in str(self.architecture):
            names = [PERCEPTRON, *ARCHITECTURES, "timm:NAME", "package.module:Class"]
            raise unknown("architecture", self.architecture, names)
        if self.architecture == PERCEPTRON:
            self._refuse(("width", "arguments"), "an MLP, whose layers are set by hidden")
            if self.hidden is None:
                check_count("hidden", self.hidden)
        else:
            self._refuse(("hidden", "activation", "features"), f"the architecture {self.architecture!r}")
        self._model().check_parameters()
        check_choice("objective", self.objective, UNIT_STEPS)
        check_flag("unit_noise", self.unit_noise)
        check_count("generations", self.generations, least=0, optional=True)
        check_count("evaluations", self.evaluations, optional=True)
        check_count("batch_size", self.batch_size, optional=True)
        self._settings()
        if self._on_units():
            self._refuse(("mu", "patience", "restarts"), "unit noise, unless you set unit_noise = false")
            if self.offspring and self.offspring % 2:
                raise InputError(f"Mirrored pairs need an even number of offspring, not {self.offspring}.")

    def _refuse(self, names: tuple[str, ...], subject: str) -> None:
        for name in names:
            if getattr(self, name) != getattr(EvolvedNetwork, name):
                raise InputError(f"Leave {name} out: it does not apply to {subject}.")

    def _model(self) -> Any:
        if self.architecture == PERCEPTRON:
            return MLP(self.features, self.size, hidden=self.hidden, activation=self.activation, device=self.device)
        return CNN(self.architecture, arguments=self.arguments, width=self.width, size=self.size, device=self.device)

    def _on_units(self) -> bool:
        return self.strategy == OPENAI_ES and self.unit_noise

    def _settings(self) -> Settings:
        return Settings(
            **{each.name: getattr(self, each.name) for each in fields(Settings) if hasattr(self, each.name)}
        )

    def _evolver(self, training: Training, device: str) -> "Evolver":
        from evolab.learners.mlp.feature_rows import RowSampler
        from evolab.learners.neuroevolution.bodies import ArchitectureBody, PerceptronBody
        from evolab.learners.neuroevolution.deep_evolver import DeepEvolver
        from evolab.learners.neuroevolution.evolvers import CandidateEvolver, UnitEvolver

        # An MLP's copies share its first and largest product, so it can afford more rows.
        kind, rows = (PerceptronBody, 256) if self.architecture == PERCEPTRON else (ArchitectureBody, 64)
        body, settings = kind(self._model(), training, device), self._settings()
        batches = RowSampler(len(training.labels), self.batch_size or rows, (training.seed, SEARCH))
        if not self._on_units():
            return CandidateEvolver(body, batches, settings)
        step_size = self.step_size or UNIT_STEPS[self.objective]
        settings = replace(settings, offspring=self.offspring or UNIT_OFFSPRING, step_size=step_size)
        # One hidden layer on standardised inputs needs no measuring, and is quicker without it.
        shallow = isinstance(body, PerceptronBody) and len(body.layers) == 2
        return (UnitEvolver if shallow else DeepEvolver)(body, batches, settings)

    def _generations(self, evolver: "Evolver") -> int:
        if self.evaluations is not None:
            check_count("evaluations", self.evaluations, least=evolver.first + evolver.each)
            within = (self.evaluations - evolver.first) // evolver.each
            return within if self.generations is None else min(within, self.generations)
        if self.generations is not None:
            return self.generations
        usual = max(LEAST_GENERATIONS, PASSES * evolver.batches.rows // evolver.batches.size)
        return min(usual, math.ceil(MOST_OPERATIONS / max(1, evolver.each * evolver.operations)))

    def _options(self, generations: int) -> dict[str, Any]:
        given = dict(self.options or {})
        if self.strategy != OPENAI_ES:
            return given
        return {"anneal": max(1, generations)} | (UNIT_OPTIONS if self.unit_noise else CANDIDATE_OPTIONS) | given

    def _size(self, evolver: "Evolver", evaluations: int, rows: int) -> Size:
        from evolab.nets.counting import count_parameters

        shared, own = evolver.body.shared, count_parameters(evolver.body.network)
        work = shared.operations * rows + round(evaluations * evolver.operations)
        return Size(shared.parameters + own, shared.operations + evolver.survey.total, work)

    def planned_size(self, sample_shape: Any, rows: int, classes: int) -> Size:
        """The `size_` that a fit on `rows` samples of `sample_shape` would have, unless its search ends early."""
        import torch

        self.check_parameters()
        blank = np.zeros((2, *sample_shape), np.uint8 if len(sample_shape) > 1 else np.float32)
        with torch.no_grad():
            evolver = self._evolver(Training(blank, np.zeros(rows, int), classes, None, 0, None), "cpu")
        return self._size(evolver, evolver.first + evolver.each * self._generations(evolver), rows)

    def _fit(self, training: Training) -> None:
        import torch

        from evolab.learners.neuroevolution.fitness import Fitness
        from evolab.learners.neuroevolution.generations import run_generations
        from evolab.nets.state import repeatable, seeded

        device = resolve_device(self.device)
        # The seed is for a user's module that draws random numbers even in eval mode.
        with torch.no_grad(), repeatable(device), seeded(training.seed, device):
            evolver = self._evolver(training, device)
            body, generations = evolver.body, self._generations(evolver)
            fitness = Fitness(body.inputs, training.labels, self.objective, device)
            evolver.begin(fitness, self._options(generations), training.seed)
            self.tables_ |= run_generations(evolver, fitness, generations, training.monitor)
        body.keep()
        self.model_ = body.model
        self.size_ = self._size(evolver, evolver.spent(generations), len(training.labels))
        if body.shape:
            self.tables_["input"] = input_table(body.shape)

    def _learned_priors(self, training: Training) -> np.ndarray | None:
        """A network that was evolved for balanced accuracy already treats the classes alike."""
        return None if self.objective == BALANCED_ACCURACY else super()._learned_priors(training)

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        return self.model_.set_params(device=self.device)._predict_proba(samples)

    def torch_module(self) -> "nn.Module":
        """uint8 images (N, H, W, C), or the rows of a feature table, to probabilities."""
        from evolab.learners.torch_modules import with_priors

        check_is_fitted(self)
        return with_priors(self.model_.torch_module(), self)
