"""evolab in a Python that lacks what Windows lacks. Nothing here has run on Windows itself."""

import sys

import pytest

import evolab
from tests.small import write_study
from tests.study.processes import study

pytestmark = pytest.mark.usefixtures("project")
WITHOUT_POSIX = """
import os, signal, sys
import filelock, psutil  # these have backends of their own for Windows, which cannot be faked
sys.modules.update(dict.fromkeys(["resource", "fcntl", "termios", "pwd", "grp"]))
del os.killpg, os.setsid, signal.SIGKILL
os.__dict__.pop("sched_getaffinity", None)
"""


def command(*arguments):
    return study(*arguments, command=[sys.executable, "-c", f"{WITHOUT_POSIX}from evolab.cli.app import main; main()"])


def test_commands_that_need_no_workers_run(in_process):
    evolab.run(write_study(), device="cpu")
    for line in (
        "--help",
        "list",
        "inspect data.npz",
        "check",
        "diff reports/s reports/s",
        "fit data.npz --study s.toml --learner forest --out model.evolab",
        "predict model.evolab data.npz",
    ):
        status, printed = command(*line.split())
        assert status == 0, (line, printed)


def test_a_study_points_to_wsl_in_one_line():
    status, printed = command("study", write_study(), "--device", "cpu")
    assert (status, "Traceback" in printed) == (2, False), printed
    assert printed.splitlines()[-1].startswith("Error: evolab cannot run trials on Windows itself. Run it in WSL")


@pytest.mark.parametrize("ray", [None, "local"])
def test_python_gets_the_same_line(monkeypatch, ray):
    monkeypatch.delattr("os.killpg")
    monkeypatch.setitem(sys.modules, "ray", None)  # whatever happens, Ray must not start outside a namespace
    with pytest.raises(evolab.InputError, match="Run it in WSL"):
        evolab.run(write_study(), device="cpu", ray=ray)
