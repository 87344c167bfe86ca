"""Grid searches of the forest and of XGBoost against GridSearchCV, on Fashion-MNIST."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from xgboost import XGBClassifier

import evolab
from benchmarks.measure import Measurement, timed
from evolab.data.splits import stratified_folds

FOREST_GRID = {"n_estimators": [100, 200, 300], "max_depth": [10, 20, 30, None]}
BOOSTING_GRID = {"n_estimators": [10, 20, 30, 40], "max_depth": [3, 6]}
BOOSTING = {"learning_rate": 0.15, "subsample": 0.8, "colsample_bytree": 0.3, "max_bin": 32}


def against(job: str, ours, peer, images: int, target: str) -> Measurement:
    data = evolab.load("fashion_mnist", per_class=images // 10, test_per_class=1)
    rows = data.split == "train"
    pixels, labels = np.array(data.images[rows]), data.labels[rows]
    search = GridSearchCV(peer, ours.grid, cv=stratified_folds(labels, None, ours.folds, 0), n_jobs=-1)
    seconds, _ = timed(lambda: ours.fit(pixels, labels))
    peer_seconds, _ = timed(lambda: search.fit(pixels.reshape(len(pixels), -1) / np.float32(255), labels))
    gap = np.abs(ours.cv_results_["mean_test_score"] - search.cv_results_["mean_test_score"]).max()
    quality = f"best {ours.best_score_:.1%} against {search.best_score_:.1%}; no point differs by over {gap:.1%}"
    as_good = ours.best_score_ > search.best_score_ - 0.01
    return Measurement(f"{job}, {images:,} images", seconds, "GridSearchCV", peer_seconds, target, quality, as_good)


def forest(images: int) -> Measurement:
    ours = evolab.learner("random_forest", grid=FOREST_GRID, random_state=0)
    return against("12-point forest grid", ours, RandomForestClassifier(random_state=0), images, "6x")


def boosting(images: int) -> Measurement:
    ours = evolab.learner("xgboost", grid=BOOSTING_GRID, folds=3, patience=None, random_state=0, **BOOSTING)
    return against("8-point XGBoost grid", ours, XGBClassifier(random_state=0, **BOOSTING), images, "2x")


def run() -> list[Measurement]:
    return [forest(2500), boosting(1500), boosting(20_000)]
