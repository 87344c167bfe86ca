"""Two line-ups: classical learners that fit in a millisecond, and evolab's own CNN and forest."""

import numpy as np
from scipy.special import softmax

import evolab

PAIRS = {
    "classical": [
        ("ridge", "neighbour"),
        ("ridge", "centroid"),
        ("ridge", "stiffer ridge"),
        ("net", "twin net"),
        ("vote", "net"),
        ("vote", "wide net"),
    ],
    "evolab": [("cnn", "twin cnn"), ("cnn", "forest"), ("forest", "twin forest")],
}


def classical(train: np.ndarray, labels: np.ndarray, test: np.ndarray, rng: np.random.Generator) -> dict:
    """A net is ridge regression on a random hidden layer, which gives it much luck of the seed."""
    known, new = _pooled(train), _pooled(test)
    centre, scale = known.mean(axis=0), known.std() * np.sqrt(known.shape[1])
    known, new = (known - centre) / scale, (new - centre) / scale
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    weighted = targets / targets.mean(axis=0) / targets.shape[1]  # every class counts the same

    def ridge(a: np.ndarray, b: np.ndarray, penalty: float) -> np.ndarray:
        return b @ np.linalg.solve(a.T @ a + penalty * np.eye(a.shape[1], dtype=np.float32), a.T @ weighted)

    def net(width: int) -> np.ndarray:
        weights = 2 * rng.standard_normal((known.shape[1], width), np.float32)
        return ridge(np.tanh(known @ weights), np.tanh(new @ weights), 1.0)

    def nearness(points: np.ndarray) -> np.ndarray:
        return 2 * new @ points.T - (points**2).sum(axis=1)

    nets = [net(24) for _ in range(5)]
    scores = {
        "ridge": ridge(known, new, 0.3),
        "stiffer ridge": ridge(known, new, 0.45),
        "neighbour": targets[nearness(known).argmax(axis=1)] / 2,
        "centroid": nearness(targets.T @ known / targets.sum(axis=0)[:, None]),
        "net": nets[0],
        "twin net": net(24),
        "vote": np.mean(nets, axis=0),
        "wide net": net(120),
    }
    return {name: softmax(6 * own, axis=1) for name, own in scores.items()}


def evolabs(train: np.ndarray, labels: np.ndarray, test: np.ndarray, rng: np.random.Generator) -> dict:
    """The CNN is trained briefly, so that its seeds differ by several points."""
    cnn = ("cnn", {"width": 8, "epochs": 8, "flip": False, "device": "cpu"})
    forest = ("random_forest", {"n_estimators": 15, "n_jobs": 1})
    kinds = {"cnn": cnn, "twin cnn": cnn, "forest": forest, "twin forest": forest}
    return {
        name: evolab.learner(kind, **settings, random_state=int(rng.integers(2**31)))
        .fit(train, labels)
        .predict_proba(test)
        for name, (kind, settings) in kinds.items()
    }


LINEUPS = {"classical": classical, "evolab": evolabs}


def _pooled(images: np.ndarray) -> np.ndarray:
    count, side = len(images), images.shape[1] // 2
    return images.reshape(count, side, 2, side, 2, -1).mean(axis=(2, 4), dtype=np.float32).reshape(count, -1)
