"""Write the report in tests/formats/FORMAT from the study.toml there. A released format's is never written again."""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import evolab
from evolab.report.record import FORMAT

if __name__ == "__main__":
    folder = Path(__file__).resolve().parents[1] / "tests" / "formats" / str(FORMAT)
    with TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copy(folder / "study.toml", scratch)
        if not evolab.run("study.toml", out="report").complete:
            raise SystemExit("A learner failed, so the fixture is left as it was.")
        shutil.rmtree(folder / "report", ignore_errors=True)
        shutil.copytree("report", folder / "report")
