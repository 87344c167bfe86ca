import io
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

from evolab.data.decode.pixels import FORMATS, decode, readable_formats
from evolab.study.identity.syntax import parse

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REQUIREMENTS = [Requirement(line) for line in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["onnx"]]
DEVELOPMENT = [Requirement(line) for line in PROJECT["optional-dependencies"]["dev"]]


def test_every_library_that_evolab_imports_is_declared():
    imported = {name.partition(".")[0] for path in (ROOT / "evolab").rglob("*.py") for name in parse(path).imports}
    foreign = imported - sys.stdlib_module_names - {"evolab", ""}
    declared = {canonicalize_name(requirement.name) for requirement in REQUIREMENTS}
    providers = packages_distributions()
    undeclared = [name for name in foreign if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))]
    assert {"torch", "sklearn", "ray"} <= foreign
    assert not undeclared


def test_every_requirement_has_a_floor_for_make_test_lowest():
    for requirement in REQUIREMENTS + DEVELOPMENT:
        assert ">=" in {specifier.operator for specifier in requirement.specifier}, requirement


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("numpy", "2.1.3"),
        ("onnxscript", "0.5.7"),
        ("pillow", "11.2.1"),  # its wheels do not read AVIF
        ("pillow-heif", "1.0.0"),  # wrong pixels at the edges of turned photos
        ("typer", "0.18.0"),  # imports rich at every start
        ("xgboost", "3.0.5"),  # wrong results, and no error
    ],
)
def test_versions_that_do_not_work_cannot_be_installed(name, broken):
    allowed = [broken in each.specifier for each in REQUIREMENTS + DEVELOPMENT if each.name == name]
    assert allowed
    assert not any(allowed)


@pytest.mark.parametrize("kind", FORMATS)
def test_the_installed_libraries_read_every_documented_image_format(kind):
    assert kind in readable_formats()
    Image.new("RGB", (24, 16), (200, 100, 50)).save(file := io.BytesIO(), kind)
    pixels, _ = decode(file.getvalue(), None)
    assert pixels[8, 12].tolist() == pytest.approx([200, 100, 50], abs=5)


def test_the_wheel_holds_all_that_evolab_needs_away_from_the_checkout(tmp_path):
    builders = pytest.importorskip("hatchling.builders.wheel")
    (wheel,) = builders.WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
        archive.extractall(tmp_path / "site")
    own = {path for path in (ROOT / "evolab").rglob("*") if path.is_file() and "__pycache__" not in path.parts}
    studies = {f"evolab/studies/{path.name}" for path in (ROOT / "studies").iterdir()}
    assert packed == {path.relative_to(ROOT).as_posix() for path in own} | studies

    script = """
import evolab
from evolab.study.definition.study_file import read_study
print(read_study("es_dogs").folder, len(evolab.load("fashion_sample").classes))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "site", text=True)
    assert printed.split() == [str(tmp_path / "site/evolab/studies"), "10"]
