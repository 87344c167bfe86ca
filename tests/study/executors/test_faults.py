import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import evolab
from benchmarks.processes import report_bytes
from evolab.folders import cache_folder
from evolab.report.folder.writing import write_report
from tests.small import write_study
from tests.study.processes import STUDY, fits, outcome, started, study, survivors, troubled_study, unshared, until

pytestmark = pytest.mark.usefixtures("project")


def stored():
    return {path.name: path.stat().st_ino for path in cache_folder("trials").glob("[0-9a-f]*.npz")}


def failures():
    facts = json.loads(Path("reports/s/results.json").read_text())["record"]["protocols"]["cv"]
    return {name: failure["cause"] for name, failure in facts["failures"].items()}, set(facts["learners"])


def test_a_study_that_is_killed_and_interrupted_loses_nothing_and_leaves_no_worker(in_process, monkeypatch):
    troubled_study({"first": "", "second": "hang", "voting": 'members = ["first", "second"]'})
    source = Path("troubled.py").read_text()
    Path("troubled.py").write_text(source.replace('case "hang":', 'case "hang" if "HANG" in os.environ:'))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it ignores Ctrl-C
    for number, expected in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        Path("fits/log").unlink(missing_ok=True)
        with started("--jobs", "1", HANG=1) as process:
            until(lambda: "hang" in [trouble for *_, trouble in fits()])
            os.killpg(process.pid, number)
            status, printed = outcome(process)
        assert (status, "Traceback" in printed) == (expected, False), printed
        assert ("Interrupted" in printed) == (number == signal.SIGINT)
        until(lambda: not survivors(), 10)
    finished = stored()
    assert finished
    monkeypatch.setenv("FITS", "fits")
    monkeypatch.delitem(sys.modules, "troubled", raising=False)
    evolab.run("s.toml", device="cpu", out="resumed")
    assert len(in_process) == 6 - len(finished)
    shutil.rmtree(cache_folder("trials"))
    evolab.run("s.toml", device="cpu", out="undisturbed")
    assert report_bytes("resumed") == report_bytes("undisturbed")


NET = """
import os, time
from torch import nn
from evolab.nets import checkpoint

checkpoint.SECONDS_BETWEEN_SAVES = 0

class Net(nn.Sequential):
    def __init__(self, channels, classes):
        super().__init__(nn.Conv2d(channels, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(392, classes))

    def forward(self, images):
        if self.training:
            with open(os.environ["FITS"] + "/steps", "a") as steps:
                steps.write(".")
                time.sleep(600 * (steps.tell() == int(os.environ.get("STALL", 0))))
        return super().forward(images)
"""


def test_a_killed_network_resumes_from_its_last_epoch():
    Path("net.py").write_text(NET)
    troubled_study({"net": 'kind = "net:Net"\nepochs = 10\nbatch_size = 12'})
    Path("s.toml").write_text(Path("s.toml").read_text().replace("folds = 3", 'kind = "holdout"\nseeds = 1'))
    steps = Path("fits/steps")
    with started(STALL=30) as process:
        until(lambda: (steps.exists() and steps.stat().st_size == 30) or process.poll() is not None)
    steps.unlink()
    assert study("--out", "resumed")[0] == 0
    resumed = steps.stat().st_size
    assert not any(cache_folder("checkpoints").iterdir())
    shutil.rmtree(cache_folder("trials"))
    steps.unlink()
    assert study("--out", "undisturbed")[0] == 0
    assert resumed < steps.stat().st_size - 20
    assert report_bytes("resumed") == report_bytes("undisturbed")


def test_a_learner_fails_alone_whatever_it_does():
    Path("exits.py").write_text("import sys\nsys.exit('bye')")
    Path("aborts.py").write_text("import os\nos._exit(5)")
    causes = {
        "raise": "ZeroDivisionError: no luck",
        "nan": "diverged",
        "memory": "ran out of memory" if sys.platform == "linux" else None,
        "crash": "its process crashed (Segmentation fault",
        "hang": "passed its time limit of 1 s",
        "exit when made": "it called sys.exit(3)",
    }
    causes = {name.replace(" ", "_"): cause for name, cause in causes.items() if cause}
    learners = {name: name.replace("_", " ") for name in causes} | {"good": ""}
    learners |= {name: f'kind = "{name}:Learner"' for name in ("exits", "aborts")}
    troubled_study(learners | {"voting": 'members = ["good", "raise"]'}, "time_limit = 1")
    causes |= {"exits": "sys.exit('bye')", "aborts": "crashed (status 5)", "voting": causes["raise"]}
    status, printed = study("--jobs", "1")
    assert status == 1, printed
    found, finished = failures()
    assert (found.keys(), finished) == (causes.keys(), {"good"})
    named = [line for line in Path("reports/s/README.md").read_text().splitlines() if "**Failed:**" in line]
    for name, cause in causes.items():
        assert cause in found[name]
        assert any(f"`{name}`" in line for line in named)
    assert len(stored()) == 3
    until(lambda: not survivors(), 10)


def test_a_member_that_fails_only_inside_an_ensemble_keeps_its_own_result(in_process, monkeypatch):
    monkeypatch.setenv("FITS", "fits")
    troubled_study({"stacking": 'members = ["fussy", "good"]', "fussy": "raise on few rows", "good": ""})
    evolab.run("s.toml")
    assert failures() == ({"stacking": "ZeroDivisionError: too few"}, {"fussy", "good"})


def test_a_broken_plug_in_does_not_hide_a_bad_parameter(in_process):
    troubled_study({"broken": "exit when made", "random_forest": "n_estimators = -1"})
    with pytest.raises(evolab.InputError, match="n_estimators"):
        evolab.run("s.toml")


def test_a_full_disk_under_the_cache_or_the_report_spoils_nothing(in_process):
    evolab.run(write_study("max_features = 1"), device="cpu", out="before")
    evolab.run(write_study(), device="cpu", out="expected")
    script = """
        mkdir disk && mount -t tmpfs -o size=4m none disk || exit
        cp -r before disk/report && cp -rp "$EVOLAB_CACHE" disk/cache && rm disk/cache/trials/*
        cat /dev/zero > disk/filler 2> /dev/null
        EVOLAB_CACHE=disk/cache "$@" --out elsewhere; echo "status $?"; ls -A disk/cache/trials > left
        "$@" --out disk/report; echo "status $?"; cp -r disk/report kept
        rm disk/filler; "$@" --out disk/report; echo "status $?"; cp -r disk/report after
    """
    printed = study("--jobs", "1", command=[*unshared("--mount"), "sh", "-c", script, "sh", *STUDY])[1]
    assert [line[-1] for line in printed.splitlines() if line.startswith("status")] == ["2", "2", "0"], printed
    assert (printed.count("The disk is full"), "Traceback" in printed) == (2, False)
    assert (Path("left").read_text(), Path("elsewhere").exists()) == ("", False)
    assert report_bytes("kept") == report_bytes("before")
    assert report_bytes("after") == report_bytes("expected")


def test_two_studies_at_once_share_a_cache_and_a_report_folder(in_process, monkeypatch):
    troubled_study({"mine": "held"})
    Path("fits/held").touch()
    with started("--jobs", "1") as one, started("--jobs", "1") as other:
        until(lambda: len(fits()) == 2)
        Path("fits/held").unlink()
        assert [outcome(one)[0], outcome(other)[0]] == [0, 0]
    shutil.rmtree(cache_folder("trials"))
    monkeypatch.setenv("FITS", "fits")
    evolab.run("s.toml", device="cpu", out="alone")
    assert report_bytes("reports/s") == report_bytes("alone")


def test_a_report_replaces_only_its_own_files(in_process):
    folder = evolab.run(write_study(), only="stump", out="out").folder
    (folder / "notes.txt").write_text("mine")
    mine = folder / "predictions/cv/forest.npz"
    mine.write_text("mine")
    with pytest.raises(evolab.InputError, match="not written by evolab"):
        evolab.run("s.toml", out="out")
    assert mine.read_text() == "mine"
    mine.unlink()
    evolab.run("s.toml", only="forest", out="out", force=True)
    evolab.run("s.toml", only="forest", out="fresh")
    assert report_bytes("out") == report_bytes("fresh") | {"notes.txt": b"mine"}


def test_a_report_of_other_data_or_another_size_is_kept_unless_forced(in_process, stripes):
    before = report_bytes(evolab.run(write_study("[quick.protocols.cv]\nfolds = 2"), out="out").folder)
    np.savez("other.npz", x=stripes[0][:45], y=stripes[1][:45])
    in_process.clear()
    for options in ({"quick": True}, {"only": "stump"}, {"data": "other.npz"}):
        with pytest.raises(evolab.InputError, match="was run with no options"):
            evolab.run("s.toml", out="out", **options)
    assert (report_bytes("out"), in_process) == (before, [])
    assert evolab.run("s.toml", out="out", data="other.npz", force=True).results["data"]["samples"] == 45


def report(*names):
    results = {"format": 1, "record": {}, "data": {}, "summary": {}, "files": dict.fromkeys(["README.md", *names], "")}
    return {"results.json": json.dumps(results).encode()} | dict.fromkeys(results["files"], repr(names).encode())


# Ends itself at the given change to a file. The library's own imports come first and do not count.
STOPPED_WRITER = """
import ast, os, signal, sys
from pathlib import Path
from evolab.report.folder.writing import write_report

signal.signal(signal.SIGINT, signal.default_int_handler)
files, number = ast.literal_eval(sys.argv[1]), int(sys.argv[2])
for stop in range(32):
    if not os.fork():
        left = [stop]
        def count(event, arguments):
            if event in ("os.rename", "os.remove", "os.mkdir"):
                left[0] -= 1
                if left[0] == -1:
                    os.kill(os.getpid(), number)
        sys.addaudithook(count)
        try:
            write_report(Path(f"out{stop}"), files, False)
        finally:
            os._exit(0)
    os.wait()
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_while_the_report_is_written_neither_blocks_nor_misleads(number):
    old, new, third = report("a/1", "same"), report("a/2", "b/3", "same"), report("c/4")
    for stop in range(32):
        write_report(Path(f"out{stop}"), old, False)
    assert study(repr(new), str(int(number)), command=[sys.executable, "-c", STOPPED_WRITER]) == (0, "")
    states = []
    for folder in (Path(f"out{stop}") for stop in range(32)):
        found = {name: content for name, content in report_bytes(folder).items() if not name.startswith(".")}
        states.append("old" if found == old else "new" if found == new else "README.md" in found and "mixed")
        write_report(folder, third, False)
        assert report_bytes(folder) == third
    assert set(states) == ({"old", "new", False} if number == signal.SIGKILL else {"old", "new"})


def nested(levels, members):
    tables = {f"v{i}": f'kind = "voting"\nmembers = {members.replace("X", f"v{i - 1}")}' for i in range(1, levels + 1)}
    return {"v0": ""} | tables


@pytest.mark.parametrize(
    ("learners", "protocol", "refusal"),
    [
        (nested(4, '{ of = "X", count = 1000 }'), "3", "over 100,000 trials"),
        (nested(15, '["X", "X", "X", "X"]'), "3", "over 100,000 trials"),
        (nested(2000, '["X"]'), "3", "over 16 levels deep"),
        ({"one": ""}, "1000\nrepeats = 1000", "over 100,000 trials"),
        ({"one": ""}, "20\nrepeats = 1000", "of memory that it may use"),
    ],
    ids=["wide", "branching", "deep", "repeats", "memory"],
)
def test_an_oversized_study_is_refused_under_a_memory_cap(learners, protocol, refusal):
    rows = np.random.default_rng(0).normal(size=(20_000, 2))
    np.savez("data.npz", x=rows, y=np.arange(len(rows)) % 2)
    troubled_study(learners, folds=protocol)
    status, printed = study(command=["sh", "-c", 'ulimit -d 1000000; ulimit -t 20; exec "$@"', "sh", *STUDY])
    assert (status, refusal in printed) == (2, True), printed
