import os
import sys
from contextlib import closing, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

from evolab.study.definition.specs import Spec
from evolab.study.executors import startup
from evolab.study.executors.jobs import Job, work
from evolab.study.executors.pool import Pool
from evolab.study.trial import Task, TrialData
from tests.small import SMALL

pytestmark = pytest.mark.usefixtures("project")
# By this worker's clock, running a module's code takes an hour.
SLOW_IMPORTS = """
import sys, time, types
from evolab.study.executors import clock
from evolab.study.trial import run_task

hours = 0
def count(event, arguments):
    global hours
    hours += event == "exec" and arguments[0].co_filename.endswith(".py")
def install(data, argument):
    sys.addaudithook(count)
    clock.time = types.SimpleNamespace(perf_counter=lambda: time.perf_counter() + 3600 * hours)
def fit(data, task):
    before = hours
    return run_task(data, task).seconds, hours - before, "torch" in sys.modules
"""
LAZY_PLUG_IN = """
from sklearn.naive_bayes import GaussianNB
class Lazy(GaussianNB):
    def fit(self, X, y):
        import importlib, wave
        importlib.import_module("mailbox")
        return super().fit(X, y)
"""


@pytest.fixture
def fitted(project, stripes):
    """Fits specs in one new worker. Each gives its cost, the modules that it loaded, and whether torch is loaded."""
    Path("slow_imports.py").write_text(SLOW_IMPORTS)
    Path("lazy.py").write_text(LAZY_PLUG_IN)
    sys.path.append(str(project))
    errands, rows = import_module("slow_imports"), np.arange(60)
    np.save("samples.npy", stripes[0])

    def fit(*specs, device="cpu"):
        tasks = [Task(f"key{n}", spec, rows[:45], rows[45:], 0, {"device": device}) for n, spec in enumerate(specs)]
        with closing(Pool(TrialData(*stripes, rows, 3), Path("samples.npy"), 1, device, 1)) as pool:
            jobs = [Job(errands.install, None), *(Job(errands.fit, task, time_limit=1800) for task in tasks)]
            return [answer for _, answer in pool.run(jobs)][1:]

    yield fit
    del sys.modules["slow_imports"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_no_import_counts_as_cost_or_against_the_time_limit(fitted, tiny_backbone, device):
    settings = SMALL | {"transfer": SMALL["transfer"] | {"backbone": tiny_backbone}, "lazy:Lazy": {}}
    answers = fitted(*(Spec(kind, parameters) for kind, parameters in settings.items()), device=device)
    for kind, (seconds, loaded, _) in zip(settings, answers, strict=True):
        assert (0 < seconds < 3600, loaded > 0) == (True, True), kind


def test_a_forest_and_a_cached_transfer_import_no_torch(fitted, tiny_backbone):
    transfer = Spec("transfer", SMALL["transfer"] | {"backbone": tiny_backbone})
    assert [has_torch for *_, has_torch in fitted(transfer)] == [True]
    assert [has_torch for *_, has_torch in fitted(Spec("random_forest", SMALL["random_forest"]), transfer)] == [
        False
    ] * 2


def test_a_gpu_starts_once_in_the_pause_of_the_import_that_brings_torch(project, monkeypatch):
    Path("brings_torch.py").write_text("import sys, unittest.mock\nsys.modules['torch'] = unittest.mock.MagicMock()")
    sys.path.append(str(project))
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(startup, "_started_devices", {"cpu"})
    starts = []

    @contextmanager
    def pause():
        yield
        starts.append(sys.modules["torch"] and sys.modules["torch"].ones.call_count)

    for _ in range(2):
        with startup.start_up_inside(pause, "cuda"):
            import_module("brings_torch")
    del sys.modules["brings_torch"]
    assert starts == [None, 1, 1]


def test_a_forked_child_does_not_pause_the_workers_clock(project, monkeypatch):
    Path("in_child.py").touch()
    sys.path.append(str(project))
    pause = MagicMock(side_effect=nullcontext)
    with startup.start_up_inside(pause, "cpu"):
        pause.reset_mock()
        monkeypatch.setattr(os, "getpid", lambda: -1)
        import_module("in_child")
    del sys.modules["in_child"]
    pause.assert_not_called()


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_worker_gives_back_its_gpu_memory_after_a_job(monkeypatch, device):
    monkeypatch.setitem(sys.modules, "torch", torch := MagicMock())
    monkeypatch.setattr(startup, "_started_devices", {"cpu"})
    emptied = getattr(torch, device).empty_cache
    assert (work(None, Job(lambda *_: emptied.call_count, None), device), emptied.call_count) == (0, 1)
