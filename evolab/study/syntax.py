"""What a Python file says, without its comments, docstrings and layout; and what it imports."""

import ast
from functools import lru_cache
from pathlib import Path
from typing import Any

from evolab.errors import InputError
from evolab.study.digests import digest


def parse(path: Path) -> tuple[str, list[str]]:
    try:
        return _parse_source(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {str(error).replace('<unknown>, ', '')}") from error


@lru_cache(maxsize=1024)
def _parse_source(source: bytes) -> tuple[str, list[str]]:
    """A digest of the syntax tree, and the names that it imports."""
    imports: list[str] = []

    def plain(node: Any) -> Any:
        # Unlike ast.dump, this leaves out empty fields, which new Python versions add.
        if isinstance(node, list):
            return [plain(item) for item in node if not _is_docstring(item)]
        if isinstance(node, ast.Constant):
            return ascii(node.value)
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, ast.Import):
            imports.extend(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            imports.extend([module, *(f"{module}{'.' * bool(node.module)}{alias.name}" for alias in node.names)])
        elif isinstance(node, ast.JoinedStr):
            return [part for part in plain(node.values) if part != "''"]
        return [type(node).__name__, *([name, plain(value)] for name, value in ast.iter_fields(node) if value)]

    return digest(plain(ast.parse(source))), imports


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
