"""A trial: one learner, fitted on one split with one seed."""

import sys
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np

from evolab.data.balancing import ACCURACY, BALANCED_ACCURACY, divided, loss_of, reference_rows, score_of
from evolab.data.rows import take
from evolab.fingerprints import digest
from evolab.folders import checkpoint_path
from evolab.study.definition.specs import Spec, build, matched
from evolab.study.executors.clock import working_time
from evolab.study.members import snapshot_arrays

ACTIVATION_IMAGES = 6


@dataclass(frozen=True)
class TrialData:
    """All rows of a dataset, as the workers hold them. Rows of one unit are copies, or belong to one group."""

    samples: np.ndarray
    labels: np.ndarray
    units: np.ndarray
    classes: int

    def groups(self, rows: np.ndarray) -> np.ndarray:
        """The rows' units, numbered so that no row outside them has any bearing on the numbers."""
        _, first, inverse = np.unique(self.units[rows], return_index=True, return_inverse=True)
        return first[inverse]


@dataclass(frozen=True, eq=False)
class Task:
    """A trial that is yet to be looked up or run."""

    key: str
    spec: Spec
    train: np.ndarray
    test: np.ndarray
    seed: int
    defaults: dict[str, Any]
    watched: bool = False  # whether its curves are wanted
    activations: bool = False
    metric: str = ACCURACY  # what the learner aims at, and its test curves show
    curve_rows: int | None = None  # how many of the test rows the curves watch, if not all
    may_fail: bool = False  # whether an error of the learner is a result, as it is for a candidate of a search
    targets: np.ndarray | None = None  # the probabilities that it learns instead of the training labels

    @property
    def to_come(self) -> int:
        """About how many more trials it will ask for."""
        return 0


@dataclass(frozen=True)
class Trial:
    """What a fit leaves: its predictions, its tables and its cost."""

    probabilities: np.ndarray  # float32 (test rows, all classes of the dataset)
    size: tuple[int, ...]  # parameters, operations, training operations
    tables: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    activations: dict[str, np.ndarray] = field(default_factory=dict)
    seconds: float = 0.0
    peak_bytes: int = 0
    problem: str = ""  # why a task that may fail has no predictions
    members: dict[str, np.ndarray] = field(default_factory=dict)  # of an ensemble; see `member_arrays`
    latency: float = 0.0  # the seconds to predict one image; 0 if that was not measured
    extraction: dict[str, float] = field(default_factory=dict)  # seconds an image, by backbone that it read cached


def lost_trial(problem: str, seconds: float) -> Trial:
    """The trial of a task that may fail, and did."""
    return Trial(np.empty((0, 0), np.float32), (0, 0, 0), seconds=seconds, problem=problem)


def by_spec(tasks: list[Task]) -> list[list[Task]]:
    """The tasks in groups that fit the same learner."""
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(digest(task.spec), []).append(task)
    return list(groups.values())


def run_task(data: TrialData, task: Task) -> Trial:
    """Fit the task's learner on its training rows, and predict its test rows."""
    from evolab.learners.base import on_all_classes
    from evolab.nets.monitor import Monitor
    from evolab.study.latency import with_times

    labels = data.labels[task.train]
    columns = np.unique(labels)
    settings = matched(task.spec, task.defaults, data.samples.shape[1:], labels)
    model = build(task.spec, task.defaults).set_params(random_state=task.seed, **settings)
    watched = task.test if task.watched else task.test[:1]
    if task.curve_rows and len(watched) > task.curve_rows:
        watched = np.sort(np.random.default_rng(task.seed).choice(watched, task.curve_rows, replace=False))
    truth, weights = data.labels[watched], None
    if task.watched and task.metric == BALANCED_ACCURACY:
        # Training rows are watched too, so that each point of a curve divides by the priors learned so far.
        reference, weights = reference_rows(labels)
        watched = np.r_[watched, task.train[reference]]

    def score(probabilities: np.ndarray) -> dict[str, float]:
        if weights is not None:
            probabilities = divided(probabilities[: len(truth)], weights @ probabilities[len(truth) :])
        spread = on_all_classes(probabilities, columns, data.classes)
        accuracy = score_of(spread.argmax(axis=1), truth, task.metric)
        return {"test_accuracy": accuracy, "test_loss": loss_of(spread, truth, task.metric)}

    checkpoint = checkpoint_path(task.key)
    start = working_time()
    monitor = Monitor(take(data.samples, watched), score, checkpoint)
    model.fit(take(data.samples, task.train), labels, data.groups(task.train), monitor, task.metric, task.targets)
    probabilities = model.predict_proba(take(data.samples, task.test))
    if not np.isfinite(probabilities).all():
        checkpoint.unlink(missing_ok=True)
        raise FloatingPointError("training diverged, and the predictions are not numbers; try a lower learning rate")
    tables = dict(model.tables_)
    if task.spec.match:
        tables["matched"] = {name: [value] for name, value in settings.items()}
    activations = {}
    if task.activations and hasattr(model, "activation_maps"):
        activations = model.activation_maps(data.samples[activation_rows(task.test)])
    seconds, members = working_time() - start, {}
    if getattr(model, "snapshots", 1) > 1 and hasattr(model, "snapshot_probabilities"):
        votes = model.snapshot_probabilities(take(data.samples, task.test))
        members = snapshot_arrays(np.stack([on_all_classes(vote, columns, data.classes) for vote in votes]))
    trial = Trial(
        on_all_classes(probabilities, columns, data.classes),
        tuple(int(count) for count in astuple(model.size_)),
        tables if task.watched else {},
        activations,
        seconds,
        _peak_bytes(),
        members=members,
    )
    if task.may_fail:  # a candidate of a search predicts no new images
        return trial
    return with_times(trial, model, data, task)


def _peak_bytes() -> int:
    import resource  # Windows lacks it, and still reads stored trials

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def activation_rows(test: np.ndarray) -> np.ndarray:
    """The few test rows whose activation maps a report shows."""
    return test[:: max(1, len(test) // ACTIVATION_IMAGES)][:ACTIVATION_IMAGES]
