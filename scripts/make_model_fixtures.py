"""Write tiny models of every kind, with the probabilities that they give, for tests/formats/test_models.py.

    python scripts/make_model_fixtures.py [--suffix TEXT] [NAME ...]

They go to the folder of the format that the imported evolab writes, so put a release on PYTHONPATH to get its files.
A fixture that exists is left as it is. Write the adapter's under the lowest scikit-learn, which reads no later one's.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors.torch import save_file

import evolab
from evolab import learner
from evolab.backbones import frozen
from evolab.models.archive import FORMAT
from evolab.nets.architectures.by_name import ARCHITECTURES
from evolab.nets.recipes import RECIPES

FORMATS = Path(__file__).resolve().parents[1] / "tests/formats"
CLASSES = np.array(["a", "b", "猫"])
TRAINED, TESTED = 48, 8
LEAST_SPREAD = 0.02  # a narrow network is often dead, and would then give the same answer whatever its layers did
SEEDS = 40
ARTICLE = {
    "mobilenet_v1": "fashion_mobilenet",
    "resnet18": "fashion_resnet",
    "vgg16": "fashion_vgg",
    "dla34": "fashion_dla",
}
BACKBONES: dict[str, tuple[str, dict[str, Any], str]] = {
    "resnet": ("test_resnet", {"channels": [4, 4, 4, 4], "stem_width": 4}, "bilinear"),
    "vit": ("test_vit", {"img_size": 32, "embed_dim": 8, "depth": 1}, "bicubic"),
}


def make_samples() -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Blocky images, large enough for the ImageNet stems, with a faint band whose height gives the class."""
    rng, labels = np.random.default_rng(0), np.arange(TRAINED + TESTED) % 3
    coarse = rng.integers(0, 190, (len(labels), 24, 22, 3), np.uint8)
    for image, label in zip(coarse, labels, strict=True):
        image[8 * label : 8 * label + 8, :, : label + 1] += rng.integers(20, 66, dtype=np.uint8)
    colour = coarse.repeat(3, 1).repeat(3, 2)
    table = coarse.reshape(len(labels), 6, -1).mean(2, dtype=np.float32)
    return {"colour": colour, "grey": colour[..., :1], "table": table}, CLASSES[labels]


def write_backbones() -> None:
    for folder, (architecture, arguments, interpolation) in BACKBONES.items():
        torch.manual_seed(0)
        weights = timm.create_model(architecture, **arguments).state_dict()
        # timm starts some layers at zero, which would hide the layers before them.
        weights |= {name: w + 0.2 * torch.randn_like(w) for name, w in weights.items() if name.endswith("weight")}
        Path(folder).mkdir()
        save_file(weights, f"{folder}/model.safetensors")
        pixels = {"input_size": [3, 32, 32], "mean": [0.2, 0.4, 0.6], "std": [0.5, 0.25, 0.4]}
        pixels |= {"interpolation": interpolation, "fixed_input_size": "img_size" in arguments}
        config = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": pixels}
        Path(f"{folder}/config.json").write_text(json.dumps(config))


def network(kind: str = "cnn", **settings: Any) -> Any:
    usual = {"width": 2, "size": 16, "epochs": 8, "batch_size": 8, "learning_rate": 0.02, "mixed_precision": False}
    return learner(kind, **usual | settings)


def networks() -> dict[str, Any]:
    cases = {
        f"cnn.{name}": network(architecture=name, width=2 if ARCHITECTURES[name].width else None)
        for name in ARCHITECTURES
    }
    for depth in (50, 101, 152):
        cases[f"cnn.resnet{depth}"].set_params(width=1)
    cases["cnn.lenet5_simple"].set_params(size=8, learning_rate=0.005)
    cases["cnn.airbench"].set_params(size=20)
    for name, recipe in ARTICLE.items():
        cases[f"cnn.{name}.article.grey"] = network(architecture=name, recipe=recipe, size=28, learning_rate=0.1)
        cases[f"cnn.{name}.article.grey"].set_params(epochs=25)
    for recipe in RECIPES.keys() - {"modern", "airbench", *ARTICLE.values()}:
        cases[f"cnn.small.{recipe}"] = network(recipe=recipe)
    for name in ("resnet18", "mobilenet_v1"):
        cases[f"cnn.{name}.large"] = network(architecture=name, size=72)
    for name in ("Logits", "EndsInSoftmax"):
        cases[f"cnn.own.{name}"] = network(architecture=f"own_networks:{name}", width=None, epochs=2)
    return cases | {
        "cnn.airbench.tiny": network(architecture="airbench", recipe="airbench", size=12, learning_rate=None),
        "cnn.timm": network(architecture="timm:test_efficientnet", width=None, size=32, learning_rate=0.005),
        "cnn.small.flip_average": network(flip_average=True, snapshots=2),
        "resnet_boosting.flat": network("resnet_boosting"),
        "resnet_boosting.pooled": network("resnet_boosting", heads="pooled", boosting=True, flip_average=True),
        "resnet_boosting.learned": network("resnet_boosting", combine="learned", depth=50, width=1),
        "resnet_boosting.early_exit": network("resnet_boosting", exit_confidence=0.6),
    }


def others() -> dict[str, Any]:
    def mlp(kind: str = "mlp", **settings: Any) -> Any:
        usual = {"size": 12, "hidden": 4, "steps": 80, "init": "glorot", "learning_rate": 0.5}
        return learner(kind, **usual | settings)

    def forest(**settings: Any) -> Any:
        return learner("random_forest", **{"n_estimators": 5, "n_jobs": 1} | settings)

    def transfer(backbone: str, **settings: Any) -> Any:
        return learner("transfer", backbone=backbone, **settings)

    boosted = learner("xgboost", n_estimators=4, size=8, min_child_weight=0.1, n_jobs=1)
    members = [network(), forest(size=8), mlp(activation="tanh")]
    return {
        "mlp.max": mlp(size=None, hidden=2, learning_rate=0.3, steps=200),
        "mlp.min.grey": mlp(pooling="min", kernel=2, stride=1, padding=1, activation="tanh"),
        "mlp.mean": mlp(pooling="mean", activation="relu", hidden=[4, 4]),
        "mlp.pixels": mlp(features="pixels", size=6),
        "mlp.backbone": mlp(features="resnet", size=None),
        "mlp.table": mlp(steps=10),
        "es_mlp": mlp("es_mlp", generations=3, mu=6, offspring=4, activation="tanh"),
        "neuroevolution.mlp": learner("neuroevolution", size=6, hidden=4, generations=30),
        "neuroevolution.small": learner("neuroevolution", architecture="small", width=2, size=16, generations=60),
        "random_forest.pixels": forest(),
        "random_forest.pooled": forest(features="pooled", min_samples_leaf=4, class_weight="balanced"),
        "random_forest.backbone": forest(features="vit", size=48),
        "random_forest.table": forest(grid={"max_depth": [2, None]}, folds=2),
        "xgboost": boosted,
        "transfer.logistic": transfer("vit"),
        "transfer.logistic.grey": transfer("resnet", size=96),
        "transfer.paper": transfer("vit", head="paper", epochs=6, learning_rate=0.1),
        "transfer.paper.unaugmented": transfer("vit", head="paper", augment=False, epochs=6, learning_rate=0.1),
        "transfer.fine_tune": transfer("vit", head="fine_tune", epochs=1),
        "adapter.probabilities": learner("sklearn.linear_model:LogisticRegression", size=4),
        "adapter.scores": learner("sklearn.linear_model:RidgeClassifier", size=4),
        "tuned": learner("tuned", learner=forest(size=8), space={"max_depth": [1, 4]}, folds=2),
        "snapshot": learner("snapshot", members=[network()] * 2),
        "cascade": learner("cascade", members=[forest(size=8)] * 3, tolerance=0.2),
        "distilled": learner("distilled", members=[forest(size=8), network()]),
        **{f"voting.{vote}": learner("voting", members=members, vote=vote) for vote in ("soft", "hard", "weighted")},
        **{
            kind: learner(kind, members=members)
            for kind in ("bagging", "calibrated", "stacking", "greedy_ensemble", "evolved_ensemble")
        },
    }


def foreign() -> dict[str, Any]:
    """These hold objects that skops stores, which some versions of scikit-learn cannot read."""
    return {
        "adapter.trees": learner("sklearn.ensemble:ExtraTreesClassifier", n_estimators=3, size=4),
        "own_learner": learner("own_learners:ForestAndMLP"),
    }


def write_fixture(model: Any, samples: np.ndarray, labels: np.ndarray, path: Path) -> None:
    for seed in range(SEEDS):
        model.set_params(random_state=seed).fit(samples[:TRAINED], labels[:TRAINED])
        probabilities = model.predict_proba(samples[TRAINED:])
        if probabilities.std(axis=0).max() > LEAST_SPREAD and probabilities.max(axis=1).min() < 0.9:
            evolab.save_model(model, path)
            np.save(path.with_suffix(".npy"), probabilities)
            print(f"{path.name}: seed {seed}, {path.stat().st_size:,} bytes", flush=True)
            return
    print(f"{path.name} was not written: no seed gave probabilities that depend on the image.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="The fixtures to write. By default, all of them.")
    parser.add_argument("--suffix", default="", help="Added to the file names, such as a library's version.")
    options = parser.parse_args()
    folder = FORMATS / str(FORMAT) / "models"
    folder.mkdir(parents=True, exist_ok=True)
    samples, labels = make_samples()
    if not (folder / "samples.npz").exists():
        np.savez_compressed(folder / "samples.npz", **{kind: rows[TRAINED:] for kind, rows in samples.items()})
    sys.path.append(str(FORMATS))
    frozen.has_bfloat16 = lambda device: False  # the probabilities must hold on every processor
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # so that the backbones' names hold no path of this machine
        os.environ["EVOLAB_CACHE"] = scratch
        write_backbones()
        cases = others() | networks() | foreign()
        for name in options.names or cases:
            path = (folder.with_name("foreign") if name in foreign() else folder) / f"{name}{options.suffix}.evolab"
            kind = next((kind for kind in samples if name.endswith(kind)), "colour")
            if not path.exists():
                write_fixture(cases[name], samples[kind], labels, path)


if __name__ == "__main__":
    main()
