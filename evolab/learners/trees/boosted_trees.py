"""XGBoost, stopped early on a part of the training rows."""

from contextlib import suppress
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import effective_n_jobs
from scipy.special import softmax

from evolab.data.balancing import BALANCED_ACCURACY, divided, held_out_score, loss_of
from evolab.data.rows import Samples, take
from evolab.data.splits import Partition, hold_out
from evolab.errors import UnavailableError
from evolab.learners.base import Training
from evolab.learners.trees.tree_learner import TreeLearner
from evolab.learners.trees.xgboost_import import import_xgboost
from evolab.learners.tuning.grid import Point, check_grid, grid_points, keep_search, search_grid
from evolab.nets.size import Size
from evolab.parameters import check_count, check_number

if TYPE_CHECKING:
    import xgboost

# Loading it now keeps that time out of a fit. Where it cannot be loaded, the fit says so and a study goes on.
with suppress(UnavailableError):
    import_xgboost()

FRACTIONS = ("learning_rate", "subsample", "colsample_bytree")
PENALTIES = ("min_child_weight", "reg_lambda")
SETTINGS = ("n_estimators", "max_depth", "max_bin", *FRACTIONS, *PENALTIES)
COPIED_BYTES = 2**30  # of the table, over all folds that are fitted at once


def _stop_when(event: Event) -> "xgboost.callback.TrainingCallback":
    callback = import_xgboost().callback.TrainingCallback()
    callback.after_iteration = lambda *_: event.is_set()
    return callback


def _balanced_loss(probabilities: np.ndarray, held_out: "xgboost.DMatrix") -> tuple[str, float]:
    corrected = divided(probabilities, probabilities.mean(axis=0))
    return "balanced_loss", loss_of(corrected, held_out.get_label().astype(int), BALANCED_ACCURACY)


@dataclass(kw_only=True, repr=False, eq=False)
class XGBoost(TreeLearner):
    """The learner "xgboost": gradient-boosted trees that stop early on a part of the training rows.

    Parameters:
        n_estimators (default 300): The greatest number of boosting rounds.
        max_depth (default 6): The greatest depth of a tree.
        learning_rate (default 0.15): The factor on each new tree.
        subsample (default 0.8): The share of the rows that each round draws.
        colsample_bytree (default 0.3): The share of the features that each tree draws.
        min_child_weight (default 1.0): The least sum of second derivatives in a leaf.
        reg_lambda (default 1.0): The L2 penalty on the leaves' values.
        max_bin (default 32): The number of bins into which each feature is sorted.
        patience (default 15): Stop after this many rounds without a lower loss on the held-out rows. None trains every
            round on every row.
        validation_fraction (default 0.15): The share of the training rows that is held out for stopping.
        grid (default None): Maps any of the first eight parameters to lists of values to try. All round counts are read
            off one booster, and the folds run side by side.
        folds (default 5): The number of inner folds of a grid search.
        features (default 'pixels'): "pixels", "pooled" grey pixels, or the name or path of a pretrained backbone. A
            feature table is used as it is.
        size (default None): Larger images are shrunk to this longer side. None means 32 for "pixels", 121 for "pooled",
            and a backbone's own size.
        n_jobs (default -1): The number of threads, or -1 for all cores. A study sets it to its `threads`.
        device (default 'auto'): Where a backbone runs: "cpu", "cuda" or "mps"; "auto" takes a GPU if there is one.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        booster_: The fitted xgboost.Booster.
        rounds_: The number of rounds that were kept.
        feature_importances_: The importance of each feature.
        cv_results_, best_params_, best_score_: The outcome of a grid search, as in scikit-learn's GridSearchCV.
    """

    n_estimators: int = 300
    max_depth: int = 6
    learning_rate: float = 0.15
    subsample: float = 0.8
    colsample_bytree: float = 0.3
    min_child_weight: float = 1.0
    reg_lambda: float = 1.0
    max_bin: int = 32
    patience: int | None = 15
    validation_fraction: float = 0.15

    def check_parameters(self) -> None:
        """Check the early stopping, and the settings at every point of the grid."""
        super().check_parameters()
        check_count("patience", self.patience, optional=True)
        check_number("validation_fraction", self.validation_fraction, 0.01, 0.5)
        check_grid(self.grid or {}, SETTINGS)
        for point in grid_points(self.grid or {}):
            for name, value in self._settings(point).items():
                if name in FRACTIONS:
                    check_number(name, value, 1e-6, 1)
                elif name in PENALTIES:
                    check_number(name, value)
                else:
                    check_count(name, value, least=2 if name == "max_bin" else 1)

    def _fit(self, training: Training) -> None:
        import_xgboost()  # fails before any features are computed
        table, labels = self._fitted_table(training), training.labels
        # XGBoost's own threads gain little on a small table, so whole folds go side by side.
        threads = effective_n_jobs(self.n_jobs)
        workers = max(1, min(threads, self.folds, COPIED_BYTES // table.nbytes))
        over = Event()

        def score(points: list[Point], train: np.ndarray, held_out: np.ndarray) -> list[float]:
            rounds = [self._settings(point)["n_estimators"] for point in points]
            longest = points[0] | {"n_estimators": max(rounds), "nthread": threads // workers}
            booster, tested = self._boost(longest, training, table, train, over=over), table[held_out]
            predicted = [booster.inplace_predict(tested, iteration_range=(0, n)) for n in rounds]
            return [held_out_score(probabilities, labels[held_out], training.metric) for probabilities in predicted]

        best: Point = {}
        if self.grid:
            try:
                results = search_grid(self.grid, ["n_estimators"], training, self.folds, score, workers)
            finally:
                over.set()  # Ctrl-C reaches only this thread
            best = keep_search(self, results)
        if self.patience is None:
            booster = self._boost(best, training, table, np.arange(len(labels)))
        else:
            booster = self._boost(best, training, table, *self._partition(training))
            booster = booster[: booster.best_iteration + 1]
        self.rounds_ = booster.num_boosted_rounds()
        self.booster_ = booster
        self._describe(self._settings(best)["max_depth"])

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        margins = self.booster_.inplace_predict(self.features_.transform(samples), predict_type="margin")
        return softmax(margins.astype(np.float64), axis=1)

    def _learned_priors(self, training: Training) -> np.ndarray | None:
        """Boosting soon knows its rare training rows by heart, so the rows that it stopped on are a better guide."""
        if self.patience is None:
            return super()._learned_priors(training)
        return self._predict_proba(take(training.samples, self._partition(training)[1])).mean(axis=0)

    def _partition(self, training: Training) -> Partition:
        return hold_out(training.labels, training.groups, self.validation_fraction, training.seed)

    def _settings(self, point: Point) -> Point:
        return {name: getattr(self, name) for name in SETTINGS} | point

    def _boost(
        self,
        point: Point,
        training: Training,
        table: np.ndarray,
        train: np.ndarray,
        held_out: np.ndarray | None = None,
        over: Event | None = None,
    ) -> "xgboost.Booster":
        xgboost = import_xgboost()
        settings: Point = {"nthread": effective_n_jobs(self.n_jobs)} | self._settings(point)
        rounds = settings.pop("n_estimators")
        shared: dict[str, Any] = {name: settings[name] for name in ("max_bin", "nthread")}
        matrix = xgboost.QuantileDMatrix(table[train], training.labels[train], **shared)
        settings |= {"objective": "multi:softprob", "num_class": training.classes, "seed": training.seed}
        if held_out is None:
            return xgboost.train(settings, matrix, rounds, callbacks=[_stop_when(over)] if over else None)
        watched = xgboost.QuantileDMatrix(table[held_out], training.labels[held_out], ref=matrix, **shared)
        return xgboost.train(
            settings,
            matrix,
            rounds,
            evals=[(watched, "held")],
            custom_metric=_balanced_loss if training.metric == BALANCED_ACCURACY else None,
            early_stopping_rounds=self.patience,
            verbose_eval=False,
        )

    def _describe(self, max_depth: int) -> None:
        trees = self.booster_.get_dump()
        nodes = np.array([tree.count("\n") for tree in trees])
        comparisons = np.minimum(np.log2((nodes + 1) / 2), max_depth).sum()
        self.size_ = self.features_.size_ + Size(int(nodes.sum()), round(comparisons))
        gains = np.zeros(self.booster_.num_features())
        for name, gain in self.booster_.get_score(importance_type="total_gain").items():
            gains[int(name[1:])] = gain
        self.feature_importances_ = gains / (gains.sum() or 1)
        self.tables_ |= self.features_.importance_table(self.feature_importances_)
