"""Reading format 1: its manifest is rewritten as the current format would have it."""

import io
import json
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from evolab.learners.trees.nodes import GrownTree, TreeNodes


def upgraded(manifest: dict[str, Any], read: Callable[[str], bytes]) -> dict[str, Any]:
    """The manifest of a format-1 file in the current format. `read` gives a file of the zip."""
    libraries: dict[str, str] = {}

    def upgrade(value: Any) -> Any:
        match value:
            case ["forest_", {"skops": part}]:
                return ["trees_", _trees(read(part))]
            case {"skops": part}:
                libraries.update(_libraries(read(part)))
            case {"class": "CNN", "fitted": {"dict": fitted}} if fitted:
                return value | {"fitted": {"dict": [*fitted, ["outputs_read_as_logits_", True]]}}
            case list():
                return [upgrade(item) for item in value]
            case dict():
                return {key: upgrade(item) for key, item in value.items()}
        return value

    return manifest | {"model": upgrade(manifest["model"]), "libraries": libraries}


def _trees(content: bytes) -> TreeNodes:
    """From scikit-learn's forest in a skops file, read as data: its `Tree` class opens only its own version's."""
    trees = []
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for estimator in _attributes(json.loads(archive.read("schema.json")))["estimators_"]["content"]:
            tree = _attributes(_attributes(estimator)["tree_"])
            nodes, values = (np.load(io.BytesIO(archive.read(tree[name]["file"]))) for name in ("nodes", "values"))
            columns = (nodes[name] for name in ("left_child", "right_child", "feature", "threshold"))
            trees.append(GrownTree._make([*columns, values[:, 0]]))
    return TreeNodes.of(trees)


def _libraries(content: bytes) -> dict[str, str]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        schema = json.loads(archive.read("schema.json"))
    match schema:
        case {"content": {"content": {"_sklearn_version": {"content": version}}}}:
            return {"scikit-learn": json.loads(version), "skops": schema["_skops_version"]}
    return {"skops": schema["_skops_version"]}


def _attributes(node: dict[str, Any]) -> dict[str, Any]:
    return node["content"]["content"]
