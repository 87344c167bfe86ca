import re
from pathlib import Path

from evolab.fingerprints import PACKAGE
from evolab.study.identity.syntax import parse

LEAVES = {"data", "stats"}


def documented_rows():
    """Each package and top-level module, with its row in the table of docs/architecture.md."""
    lines = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8").split("\n## ")[0].splitlines()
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
