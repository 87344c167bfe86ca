import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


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
from evolab.study.files import read_study
print(read_study("es_dogs").folder, len(evolab.load("fashion_sample").classes))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "site", text=True)
    assert printed.split() == [str(tmp_path / "site/evolab/studies"), "10"]
