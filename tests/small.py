"""Small, quick learners and studies for the tests."""

from pathlib import Path

import evolab

CNN = {"width": 4, "epochs": 6, "batch_size": 10, "learning_rate": 0.02}
SMALL = {
    "mlp": {"steps": 60, "init": "glorot", "learning_rate": 1.0},
    "es_mlp": {"steps": 60, "learning_rate": 1.0, "generations": 5, "mu": 20, "offspring": 10},
    "neuroevolution": {"hidden": 8, "size": 8, "generations": 40},
    "random_forest": {"grid": {"n_estimators": [3, 6], "max_depth": [2, None]}, "folds": 2, "n_jobs": 1},
    "xgboost": {"n_estimators": 8, "size": 8, "min_child_weight": 0.1, "colsample_bytree": 1.0, "n_jobs": 1},
    "cnn": CNN,
    "resnet_boosting": CNN | {"width": 2, "epochs": 4},
    "transfer": {"size": 16},
}


def small(kind, backbone=None):
    trees = evolab.learner("random_forest", n_estimators=5, n_jobs=1)
    if kind == "tuned":
        return evolab.learner(kind, learner=trees, space={"max_depth": [1, 4]}, folds=2)
    if kind == "snapshot":
        return evolab.learner(kind, members=[small("cnn")] * 2)
    if kind == "distilled":
        return evolab.learner(kind, members=[trees, small("cnn")])
    if kind == "cascade":
        return evolab.learner(kind, members=[trees, trees, small("xgboost")], tolerance=0.1)
    if kind not in SMALL:
        return evolab.learner(kind, members=[trees, trees, small("xgboost")])
    return evolab.learner(kind, **SMALL[kind], **({"backbone": backbone} if kind == "transfer" else {}))


def write_study(body="", path="s.toml", data='"data.npz"', protocol="folds = 3"):
    """A study of two quick forests, with `body` added at its end."""
    Path(path).write_text(f"""data = {data}
[protocols.cv]
{protocol}
[learners.forest]
kind = "random_forest"
n_estimators = 4
[learners.stump]
kind = "random_forest"
n_estimators = 1
max_depth = 1
{body}""")
    return path
