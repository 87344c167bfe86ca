import ast
import re
from collections import Counter
from pathlib import Path

import pytest

from evolab.fingerprints import PACKAGE
from evolab.learners.registry import LEARNERS
from evolab.study.identity.syntax import parse

LEAVES = {"data", "stats"}


def documented_rows():
    """Each package and top-level module, with its row in the table of docs/architecture.md."""
    lines = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8").splitlines()
    cells = [line.split("|")[1] for line in lines if line.startswith("| `")]
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)(?:\.py)?`", cell)}


def test_the_architecture_page_lists_the_whole_package():
    parts = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert parts - {"__init__", "__main__"} == set(documented_rows())


def test_imports_point_down_the_table():
    rows, upward = documented_rows(), []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if own not in rows or path.name == "__main__.py":
            continue
        imported = {name.split(".")[1] for name in parse(path).imports if name.startswith("evolab.")} & rows.keys() - {
            own
        }
        upward += [(path.name, other) for other in imported if rows[other] < rows[own] or {own, other} == LEAVES]
    assert not upward


def nodes_in(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, kind)]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


@pytest.mark.parametrize("package", ["study", "report", "autostudy"])
def test_the_layers_above_the_learners_name_none_of_them(package):
    families = tuple({".".join(own.path.split(".")[:3]) for own in LEARNERS.values()})  # such as evolab.learners.mlp
    named = []
    for path in (PACKAGE / package).rglob("*.py"):
        if "format1" not in path.parts:  # it reads the reports that those very learners left
            named += [(path.name, node.value) for node in nodes_in(path, ast.Constant) if node.value in LEARNERS]
            named += [(path.name, module) for module in parse(path).imports if module.startswith(families)]
    assert set(named) <= {("plugins.py", "xgboost")}  # there it is the name of the library


def test_no_two_modules_share_a_name():
    assert not repeated(path.name for path in PACKAGE.rglob("[!_]*.py"))


def test_no_two_classes_share_a_name():
    assert not repeated(node.name for path in PACKAGE.rglob("*.py") for node in nodes_in(path, ast.ClassDef))
