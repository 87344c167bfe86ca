"""A fitted learner's parameters and attributes as plain data, and back."""

import copy
import hashlib
import io
import json
import math
import pkgutil
import shlex
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import cached_property
from itertools import filterfalse
from typing import Any

import numpy as np
import safetensors.numpy

from evolab.errors import InputError
from evolab.evolve.parts import PARTS, is_users, path_of
from evolab.learners.registry import ADAPTER, LEARNERS, TRAINED_MODULE, is_torch_module
from evolab.learners.trees.nodes import TreeNodes
from evolab.learners.trees.xgboost_import import import_xgboost
from evolab.models.libraries import installed_version
from evolab.nets.size import Size

ARRAYS = "arrays.safetensors"
DTYPES = {"BOOL": "?"} | {f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)}
# The only classes that a file can ask for. It names them without their modules, so those are free to move.
CLASSES = {
    path.partition(":")[2]: path
    for path in (
        *(entry.path for entry in LEARNERS.values()),
        ADAPTER,
        TRAINED_MODULE,
        "evolab.learners.features:Features",
        "evolab.backbones.frozen:BackboneFeatures",
    )
}
# skops does store modules, as it does for evolab's objects inside a plug-in. Those are looked up here instead.
HOMES = {name: path.partition(":")[0] for name, path in CLASSES.items()} | {
    kind.__name__: kind.__module__ for kind in (Size, TreeNodes)
}
TREE = "sklearn.tree._tree.Tree"


class Encoder:
    """Turns a fitted learner into JSON data, and collects the arrays and files to which that data refers."""

    def __init__(self) -> None:
        self._arrays: dict[str, np.ndarray] = {}
        self._files: dict[str, bytes] = {}
        self.libraries: dict[str, str] = {}  # the versions that the encoded objects depend on

    def parts(self) -> dict[str, bytes]:
        """The collected files of the zip, by name."""
        return {ARRAYS: safetensors.numpy.save(self._arrays)} | self._files

    def encode(self, value: Any) -> Any:
        """`value` as JSON data."""
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | tuple | range):
            return [self.encode(item) for item in value]
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, Size):
            return {"size": self.encode(astuple(value))}
        if isinstance(value, TreeNodes):
            return {"trees": self.encode(vars(value))}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if CLASSES.get(type(value).__name__) == f"{type(value).__module__}:{type(value).__name__}":
            return self._estimator(value)
        if type(value).__module__ == "xgboost.core":
            self._depends_on("xgboost")
            return {"xgboost": self._file("ubj", bytes(value.save_raw("ubj")))}
        if is_torch_module(value):
            from evolab.models.module_parts import taken_apart

            frame, arrays = taken_apart(value)
            self._depends_on("torch")
            return {"module": self._foreign(frame), "tensors": self.encode(arrays)}
        return {"skops": self._foreign(value)}

    def _foreign(self, value: Any) -> str:
        import skops.io

        self._depends_on("scikit-learn", "skops")
        return self._file("skops", skops.io.dumps(value))

    def _depends_on(self, *libraries: str) -> None:
        self.libraries |= {library: installed_version(library) for library in libraries}

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.kind in "OUS":
            return {"objects" if array.dtype == object else "texts": array.tolist()}
        array = np.asarray(array, order="C")
        # Named by content, so that members which share a backbone store it once.
        name = hashlib.sha256(repr((array.dtype.str, array.shape)).encode() + array.tobytes()).hexdigest()[:24]
        self._arrays[name] = array
        return {"array": name}

    def _estimator(self, estimator: Any) -> Any:
        if hasattr(estimator, "embed_weights") and hasattr(estimator, "size_"):
            estimator = copy.copy(estimator)
            estimator.embed_weights()
            self._depends_on("timm")
        parameters = estimator.get_params(deep=False)
        if str(parameters.get("architecture")).startswith("timm:"):
            self._depends_on("timm")
        # Predicting does not need a user's strategy or operator, so only its path is kept.
        parameters |= {role: path_of(parameters[role]) for role in PARTS if is_users(parameters.get(role))}
        if isinstance(parameters.get("random_state"), np.random.RandomState):
            parameters["random_state"] = None
        fitted = {name: value for name, value in vars(estimator).items() if _is_fitted_name(name)}
        return {"class": type(estimator).__name__, "parameters": self.encode(parameters), "fitted": self.encode(fitted)}

    def _file(self, suffix: str, content: bytes) -> str:
        name = f"{len(self._files)}.{suffix}"
        self._files[name] = content
        return name


class Decoder:
    """Rebuilds what an `Encoder` wrote. `read` gives a file of the zip, and `trust` names the allowed classes."""

    def __init__(self, read: Callable[[str], bytes], trust: Sequence[str]) -> None:
        self._read, self._trust = read, {_present_name(name.replace(":", ".")) for name in trust}

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return _read_safetensors(self._read(ARRAYS))

    def decode(self, value: Any) -> Any:
        """The object that the JSON data `value` stands for."""
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"size": counts}:
                return Size(*counts)
            case {"trees": arrays}:
                return TreeNodes(**self.decode(arrays))
            case {"texts": texts}:
                return np.array(texts)
            case {"objects": items}:
                return np.array(items, object)
            case {"array": name}:
                return self._arrays[name]
            case {"xgboost": name}:
                return import_xgboost().Booster(model_file=bytearray(self._read(name)))
            case {"skops": name}:
                return self._foreign(self._read(name))
            case {"module": name, "tensors": arrays}:
                from evolab.models.module_parts import is_plain_layer, put_together

                return put_together(self._foreign(self._read(name), is_plain_layer), self.decode(arrays))
            case {"class": name, "parameters": parameters, "fitted": fitted}:
                return self._estimator(name, self.decode(parameters), self.decode(fitted))
        return value

    def _estimator(self, name: str, parameters: dict[str, Any], fitted: dict[str, Any]) -> Any:
        architecture = str(parameters.get("architecture"))
        if ":" in architecture and not (architecture.startswith("timm:") and architecture.count(":") == 1):
            self._require_trust([architecture])
        self._require_trust([parameters[role] for role in PARTS if is_users(parameters.get(role))])  # a refit runs them
        if "device" in parameters:
            parameters["device"] = "auto"  # the machine that fitted it is not this one
        estimator = pkgutil.resolve_name(CLASSES[name])(**parameters)
        vars(estimator).update({key: value for key, value in fitted.items() if _is_fitted_name(key)})
        if "trees_" in fitted:
            estimator.trees_.check(math.prod(estimator.features_.shape_), len(estimator.classes_))
        return estimator

    def _foreign(self, content: bytes, harmless: Callable[[str], bool] = lambda _: False) -> Any:
        import skops.io

        content = _with_present_modules(content)
        types = skops.io.get_untrusted_types(data=content)
        self._require_trust(
            [name for name in filterfalse(harmless, types) if name not in (TREE, f"{Size.__module__}.Size")]
        )
        loaded = skops.io.loads(content, trusted=types)
        _check_trees(loaded, set())
        return loaded

    def _require_trust(self, names: list[str]) -> None:
        if untrusted := [name for name in names if name.replace(":", ".") not in self._trust]:
            flags = " ".join(f"--trust {shlex.quote(name)}" for name in untrusted)
            raise InputError(
                f"This model holds objects that evolab cannot vouch for. If you trust the file, add: {flags}"
            )


def _present_module(module: str, name: str) -> str:
    return HOMES.get(name, module) if module.startswith("evolab.") else module


def _present_name(path: str) -> str:
    module, dot, name = path.rpartition(".")
    return _present_module(module, name) + dot + name


def _with_present_modules(content: bytes) -> bytes:
    """A skops file in which evolab's own classes are in the modules that they lie in now."""

    def relocated(node: dict[str, Any]) -> dict[str, Any]:
        module, name = node.get("__module__"), node.get("__class__")
        if isinstance(module, str) and isinstance(name, str):
            return node | {"__module__": _present_module(module, name)}
        return node

    copied = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(copied, "w") as new:
        for name in old.namelist():
            part = old.read(name)
            new.writestr(name, json.dumps(json.loads(part, object_hook=relocated)) if name == "schema.json" else part)
    return copied.getvalue()


def _read_safetensors(content: bytes) -> dict[str, np.ndarray]:
    """The library's own reader aborts the process when memory runs out; numpy raises `MemoryError`."""
    header_end = 8 + int.from_bytes(content[:8], "little")
    arrays = {}
    for name, entry in json.loads(content[8:header_end]).items():
        start, end = entry["data_offsets"]
        data = memoryview(content)[header_end + start : header_end + end]
        arrays[name] = np.frombuffer(data, DTYPES[entry["dtype"]]).reshape(entry["shape"]).copy()
    return arrays


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _check_trees(value: Any, seen: set[int]) -> None:
    """scikit-learn follows a tree's node numbers unchecked, so a bad file could make it read stray memory."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if f"{type(value).__module__}.{type(value).__name__}" == TREE:
        if not 0 < value.node_count <= value.capacity:
            raise ValueError("a tree miscounts its nodes")
        inner = np.flatnonzero(value.children_left != -1)
        children, features = np.stack([value.children_left, value.children_right])[:, inner], value.feature[inner]
        if (
            (children <= inner) | (children >= value.node_count) | (features < 0) | (features >= value.n_features)
        ).any():
            raise ValueError("a tree points outside itself")
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        for item in value.flat if isinstance(value, np.ndarray) else value:
            _check_trees(item, seen)
    else:
        for item in (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values():
            _check_trees(item, seen)
