"""Fingerprints of the source code, libraries and files behind a result. Nothing here imports what it reads."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from evolab.fingerprints import PACKAGE, PLUMBING, digest, file_digest, import_closure, source_digest
from evolab.learners.registry import ADAPTER, LEARNERS, MODULE_TRAINER, TUNER, lookup
from evolab.study.definition.declarations import IMPORTED
from evolab.study.definition.resolving import backbones
from evolab.study.definition.specs import Spec
from evolab.study.identity.plugins import DISTRIBUTIONS, PluginSource, is_import_path, plugin_source

# These find learners or keep time. No result depends on them.
BYSTANDERS = PLUMBING | {
    "evolab.learners.registry",
    "evolab.study.definition.declarations",
    "evolab.study.executors.clock",
    "evolab.study.latency",
}
BACKBONE_MODULES = frozenset({"evolab.backbones.frozen"})


@dataclass(frozen=True)
class Code:
    """The source code and the libraries behind a result."""

    digest: str  # of the source alone, without comments, docstrings or layout
    libraries: frozenset[str]


def code_of(spec: Spec) -> Code:
    """All that computes `spec`, its members included."""
    roots, plugin = {module for module in _modules(spec) if _is_own(module)}, source_of_plugins([spec])
    pretrained = any(backbones(part.kind, part.parameters, part.tune) for part in spec.walk())
    if plugin.files or plugin.imports:
        borrowed = {name for name in plugin.imports if _is_own(name)}
        if plugin.makes_learners:
            borrowed |= {entry.path.partition(":")[0] for entry in LEARNERS.values()}
        if plugin.uses_torch:
            roots.add(lookup(MODULE_TRAINER).path.partition(":")[0])
        roots |= {ADAPTER.partition(":")[0], *borrowed}
        pretrained = pretrained or bool(borrowed)  # its source may name a backbone
    own, imported = import_closure(roots, BYSTANDERS if pretrained else BYSTANDERS | BACKBONE_MODULES, PACKAGE)
    foreign = {name.partition(".")[0] for name in plugin.imports} - sys.stdlib_module_names - {"evolab"}
    return Code(source_digest(plugin.files | own), frozenset(imported & DISTRIBUTIONS.keys() | foreign))


def source_of_plugins(specs: Iterable[Spec]) -> PluginSource:
    """The source of all plug-ins that these specs name."""
    return plugin_source({module for spec in specs for module in _modules(spec) if not _is_own(module)})


def versions(libraries: frozenset[str]) -> dict[str, list[str]]:
    """The installed version of each library, in a list that is empty if it is not installed."""
    return {name: _versions(name) for name in libraries}


def plugin_paths(specs: Iterable[Spec]) -> list[Path]:
    """The users' own modules and packages, which a cluster's workers must be sent."""
    files = source_of_plugins(specs).files
    return sorted({path.parents[len(Path(name).parts) - 2] if "/" in name else path for name, path in files.items()})


def named_files(spec: Spec) -> dict[str, str]:
    """Digests of the files that parameters name, such as local weights or imported predictions."""
    found = {}
    for part in spec.walk():
        # `check` imports no plug-in, so the folder of a backbone that only a plug-in declares is known by its files.
        weights = backbones(part.kind, part.parameters, part.tune, importing=False)
        for name in texts_in([part.parameters, part.tune]):
            path = Path(name)
            if len(name) >= 250:  # too long for the name of a file
                continue
            if path.is_dir() and (name in weights or (name and (path / "config.json").is_file())):
                found[name] = digest([file_digest(file) for file in sorted(path.iterdir()) if file.is_file()])
            elif path.is_file():
                beside = [path.with_name("config.json")] if name in weights else []
                found[name] = digest([file_digest(file) for file in (path, *beside) if file.is_file()])
    return found


def _modules(spec: Spec) -> set[str]:
    paths = ["evolab.study.trial"]
    for part in spec.walk():
        paths += ["evolab.study.external.imported"] if part.kind == IMPORTED else [lookup(part.kind).path]
        paths += [lookup(TUNER).path] if part.tune else []
        paths += ["evolab.study.joining"] if part.joins else []
        paths += [value for value in texts_in([part.parameters, part.tune]) if is_import_path(value)]
    return {path.partition(":")[0] for path in paths}


def _is_own(module: str) -> bool:
    return module.startswith("evolab.")


def texts_in(value: Any) -> list[str]:
    """The strings in nested lists and tables."""
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in texts_in(item)]
    return [value] if isinstance(value, str) else []


@cache
def _versions(library: str) -> list[str]:
    names = DISTRIBUTIONS.get(library) or _installed().get(library, [])
    return [found.version for name in names for found in metadata.distributions(name=name)][:1]


@cache
def _installed() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
