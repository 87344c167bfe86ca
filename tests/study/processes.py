"""Studies as real processes."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
STUDY = [sys.executable, "-m", "evolab.study", "s.toml", "--device", "cpu"]


def troubled_study(learners, head="", folds=3):
    """`learners` maps each id to its `Troubled` trouble, or to the text of its table."""
    shutil.copy(Path(__file__).with_name("troubled.py"), "troubled.py")
    Path("fits").mkdir(exist_ok=True)
    text = f'data = "data.npz"\n{head}\n[protocols.cv]\nfolds = {folds}\n'
    for name, body in learners.items():
        text += f"[learners.{name}]\n"
        text += f"{body}\n" if "=" in body else f'kind = "troubled:Troubled"\ntrouble = "{body}"\n'
    Path("s.toml").write_text(text)


def environment(**variables):
    own = {"FITS": str(Path("fits").absolute()), "PYTHONPATH": str(ROOT)}
    return os.environ | own | {name: str(value) for name, value in variables.items()}


@contextmanager
def started(*arguments, command=STUDY, **variables):
    with subprocess.Popen(
        [*command, *arguments],
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def outcome(process):
    printed = process.communicate(timeout=400)[0]
    return process.returncode, printed


def study(*arguments, **settings):
    with started(*arguments, **settings) as process:
        return outcome(process)


def fits():
    """(process id, node, trouble) of each fit begun so far."""
    log = Path("fits/log")
    return [tuple(line.split(" ", 2)) for line in log.read_text().splitlines()] if log.exists() else []


def until(condition, seconds=200):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)


def survivors():
    """The other live processes in this test's own working directory."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE and process.cwd() == str(Path.cwd()):
                found += [process] * (process.pid != os.getpid())
    return found


def unshared(*options):
    """The command that runs another in new namespaces. Skips the test where they cannot be made."""
    command = ["unshare", "--map-root-user", *options]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip(f"needs `{' '.join(command)}`, which this system does not allow")
    return command
