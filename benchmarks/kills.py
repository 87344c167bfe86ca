"""Stops a study at seeded random times, and checks what the next run does: `python -m benchmarks.kills [KILLS]`."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.processes import report_bytes

FITS = 15
STUDY = """
data = "../data.npz"
[learners.tree]
kind = "counted:Tree"
max_features = 4
[learners.voting]
members = { of = "tree", count = 3 }
[[questions]]
a = "voting"
b = "tree"
"""
PLUG_IN = """
import time
from sklearn.tree import DecisionTreeClassifier

class Tree(DecisionTreeClassifier):
    def fit(self, X, y):
        with open("fits", "a") as fits:
            fits.write(".")
        time.sleep(0.08)
        return super().fit(X, y)
"""


def prepared(folder: Path) -> Path:
    folder.mkdir()
    (folder / "s.toml").write_text(STUDY)
    (folder / "counted.py").write_text(PLUG_IN)
    return folder


def study(folder: Path, stop_after: float | None = None, number: int = signal.SIGKILL) -> tuple[int, str]:
    (folder / "fits").write_text("")
    command = [sys.executable, "-m", "evolab.study", "s.toml", "--device", "cpu", "--jobs", "1"]
    variables = os.environ | {"EVOLAB_CACHE": str(folder / "cache")}
    with (folder / "printed").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log, start_new_session=True)
    try:
        process.wait(stop_after)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, number)
    return process.wait(), (folder / "printed").read_text()


def stored_fits(folder: Path) -> int:
    """Ensembles are stored after all fits."""
    return min(FITS, len(list(folder.glob("cache/trials/[0-9a-f]*.npz"))))


def has_worker(folder: Path) -> bool:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder):
                return True
    return False


def faults(folder: Path, number: int, status: int, printed: str, expected: dict[str, bytes]) -> list[str]:
    end = time.monotonic() + 5
    while (left := has_worker(folder)) and time.monotonic() < end:
        time.sleep(0.05)
    stored = stored_fits(folder)
    checks = {
        "a worker was left": left,
        # A shell shows death by SIGINT as 130 too.
        "a wrong exit status": status not in (-number, 128 + number),
        "a traceback": "Traceback" in printed,
        "the next run failed": study(folder)[0] != 0,
        "a finished trial was repeated": (folder / "fits").stat().st_size != FITS - stored,
        "other bytes": report_bytes(folder / "reports") != expected,
    }
    return [fault for fault, found in checks.items() if found]


def main(kills: int) -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it ignores Ctrl-C
    draws, found, stages = random.Random(0), Counter[str](), Counter[str]()
    with TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        images = np.random.default_rng(0).integers(0, 256, (60, 8, 8), np.uint8)
        np.savez(root / "data.npz", x=images, y=np.arange(60) % 3)
        start = time.monotonic()
        status, printed = study(prepared(root / "undisturbed"))
        if status:
            sys.exit(printed)
        seconds, expected = time.monotonic() - start, report_bytes(root / "undisturbed" / "reports")
        for attempt in range(10 * kills):
            if stages.total() == kills:
                break
            folder, moment = prepared(root / str(attempt)), draws.uniform(0, seconds)
            number, start = (signal.SIGKILL, signal.SIGINT)[stages.total() % 2], time.monotonic()
            status, printed = study(folder, moment, number)
            if status == 0 and time.monotonic() - start < moment + 0.5:  # it had finished, or was exiting
                seconds = time.monotonic() - start
                continue
            stages[{0: "before any trial", FITS: "after all"}.get(stored_fits(folder), "among the trials")] += 1
            for fault in faults(folder, number, status, printed, expected):
                found[fault] += 1
                print(f"{number.name} at {moment:.2f} s: {fault} (status {status})\n{printed}", flush=True)
    print(f"{stages.total()} kills, by SIGKILL and SIGINT in turn: {dict(stages)}. Faults: {dict(found) or 'none'}.")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 50))
