"""A random forest whose grid search reads every tree count and depth off one forest a fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from evolab.data.balancing import cross_fitted_priors, held_out_score
from evolab.data.rows import Samples
from evolab.errors import InputError
from evolab.learners.base import Training
from evolab.learners.trees.nodes import GrownTree, TreeNodes
from evolab.learners.trees.tree_learner import TreeLearner
from evolab.learners.tuning.grid import Point, check_grid, grid_points, keep_search, search_grid
from evolab.nets.size import Size

OWN_SETTINGS = ("n_estimators", "max_depth", "max_features", "min_samples_leaf", "criterion", "class_weight")


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForest(TreeLearner):
    """The learner "random_forest": scikit-learn's random forest, with a fast grid search.

    Parameters:
        n_estimators (default 200): The number of trees.
        max_depth (default None): The greatest depth of a tree. None sets no limit.
        max_features (default 'sqrt'): How many features a split may choose from: "sqrt", "log2", a count, a share, or
            None for all.
        min_samples_leaf (default 1): The least number of training rows in a leaf.
        criterion (default 'gini'): "gini", "entropy" or "log_loss".
        class_weight (default None): "balanced" or "balanced_subsample" weighs rare classes up.
        grid (default None): Maps any parameters of scikit-learn's forest to lists of values to try. All tree counts and
            depths are read off one forest in each fold.
        folds (default 5): The number of inner folds of a grid search.
        features (default 'pixels'): "pixels", "pooled" grey pixels, or the name or path of a pretrained backbone. A
            feature table is used as it is.
        size (default None): Larger images are shrunk to this longer side. None means 32 for "pixels", 121 for "pooled",
            and a backbone's own size.
        n_jobs (default -1): The number of threads, or -1 for all cores. A study sets it to its `threads`.
        device (default 'auto'): Where a backbone runs: "cpu", "cuda" or "mps"; "auto" takes a GPU if there is one.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        trees_: The fitted trees as plain arrays.
        feature_importances_: The importance of each feature.
        cv_results_, best_params_, best_score_: The outcome of a grid search, as in scikit-learn's GridSearchCV.
    """

    n_estimators: int = 200
    max_depth: int | None = None
    max_features: str | float | None = "sqrt"
    min_samples_leaf: int = 1
    criterion: str = "gini"
    class_weight: str | None = None

    def check_parameters(self) -> None:
        """Let scikit-learn check the settings at every point of the grid."""
        super().check_parameters()
        check_grid(self.grid or {}, RandomForestClassifier().get_params())
        for point in grid_points(self.grid or {}):
            try:
                self._forest(point, 0)._validate_params()
            except ValueError as error:
                raise InputError(str(error)) from error

    def _fit(self, training: Training) -> None:
        table, labels = self._fitted_table(training), training.labels

        def score(points: list[Point], train: np.ndarray, held_out: np.ndarray) -> list[float]:
            cuts = [(p.get("n_estimators", self.n_estimators), p.get("max_depth", self.max_depth)) for p in points]
            depths: list[Any] = [depth for _, depth in cuts]
            largest = {"n_estimators": max(n for n, _ in cuts), "max_depth": None if None in depths else max(depths)}
            forest = self._forest(points[0] | largest, training.seed).fit(
                np.asfortranarray(table[train]), labels[train]
            )
            votes = staged_votes(forest, table[held_out], cuts)
            spread = np.eye(training.classes)[forest.classes_]
            return [held_out_score(votes[cut] @ spread, labels[held_out], training.metric) for cut in cuts]

        best: Point = {}
        if self.grid:
            # A pruned or best-first tree cut at a depth is not the tree that would have grown to that depth.
            reshaped = self.grid.keys() & {"ccp_alpha", "max_leaf_nodes"}
            staged = ["n_estimators"] if reshaped else ["n_estimators", "max_depth"]
            best = keep_search(self, search_grid(self.grid, staged, training, self.folds, score))
        # A split reads one feature of many rows, which column order keeps together in memory.
        forest = self._forest(best, training.seed).fit(np.asfortranarray(table), labels)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        self.trees_ = TreeNodes.of(
            [GrownTree(t.children_left, t.children_right, t.feature, t.threshold, t.value[:, 0]) for t in trees]
        )
        self.feature_importances_ = forest.feature_importances_
        self._describe(trees)

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        return self.trees_.probabilities(self.features_.transform(samples))

    def _learned_priors(self, training: Training) -> np.ndarray | None:
        """Class weights undo the priors in shallow trees and hardly in deep ones; unseen rows show how far."""
        best = self.best_params_ if self.grid else {}
        if best.get("class_weight", self.class_weight) is None:
            return super()._learned_priors(training)
        table, labels = self.features_.transform(training.samples), training.labels

        def predict(train: np.ndarray, held_out: np.ndarray) -> np.ndarray:
            # One thread adds the trees' votes in a fixed order.
            forest = self._forest(best, training.seed).fit(np.asfortranarray(table[train]), labels[train])
            return forest.set_params(n_jobs=1).predict_proba(table[held_out])

        return cross_fitted_priors(predict, labels, training.groups, training.seed)

    def _forest(self, point: Point, seed: int) -> RandomForestClassifier:
        settings: dict[str, Any] = {name: getattr(self, name) for name in OWN_SETTINGS}
        return RandomForestClassifier(**settings | {"n_jobs": self.n_jobs, "random_state": seed} | point)

    def _describe(self, trees: list[Any]) -> None:
        visits = [tree.weighted_n_node_samples for tree in trees]
        comparisons = sum(visited.sum() / visited[0] - 1 for visited in visits)
        self.size_ = self.features_.size_ + Size(sum(tree.node_count for tree in trees), round(comparisons))
        self.tables_ |= self.features_.importance_table(self.feature_importances_)


def staged_votes(
    forest: RandomForestClassifier, table: np.ndarray, cuts: list[tuple[int, int | None]]
) -> dict[tuple[int, int | None], np.ndarray]:
    """For each (trees, depth): the summed class shares (rows, classes) of the first trees, cut at that depth."""
    totals = {depth: np.zeros((len(table), len(forest.classes_))) for _, depth in cuts}
    votes = {}
    for count, estimator in enumerate(forest.estimators_, start=1):
        tree = estimator.tree_
        leaves, node_depths = tree.apply(table), tree.compute_node_depths() - 1
        for depth, total in totals.items():
            nodes = leaves
            if depth is not None and depth < tree.max_depth:
                # Nodes are numbered depth-first, so a leaf's ancestor is the last shallow node before it.
                nodes = np.maximum.accumulate(np.where(node_depths <= depth, np.arange(tree.node_count), 0))[leaves]
            total += tree.value[nodes, 0]
            if (count, depth) in cuts:
                votes[count, depth] = total.copy()
    return votes
