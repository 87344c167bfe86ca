import numpy as np
import pytest

import evolab
from benchmarks.processes import report_bytes
from evolab.folders import cache_folder
from evolab.learners.declaration import Declaration
from evolab.learners.mlp import weight_search as es_mlp_search
from evolab.study.executors import batching
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
SEARCHER = """
[learners.es_mlp]
steps = 10
generations = 60
mu = 20
offspring = 10
"""


def study(settings=""):
    """Its seven folds have 51 or 52 training rows."""
    return write_study(SEARCHER + settings, protocol='folds = 7\nlearners = ["es_mlp"]')


@pytest.fixture
def runs(monkeypatch, in_process):
    """How many runs each search had."""
    counts, opened = [], es_mlp_search.WeightSearch.opened

    def counted(self, loss, seeds):
        counts.append(len(seeds))
        return opened(self, loss, seeds)

    monkeypatch.setattr(es_mlp_search.WeightSearch, "opened", counted)
    return counts


def batch_on(monkeypatch, device):
    monkeypatch.setattr(batching, "declared", lambda kind: Declaration(batches_on=device))


def forget(count):
    for path in sorted(cache_folder("trials").iterdir())[:count]:
        path.unlink()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("settings", ["", "patience = 2", 'strategy = "random"', 'preset = "paper"'])
def test_a_report_is_the_same_whichever_searches_were_batched(monkeypatch, runs, device, settings):
    batch_on(monkeypatch, None)
    alone = report_bytes(evolab.run(study(settings), device=device).folder)
    assert runs == [1] * 7
    batch_on(monkeypatch, device)
    for missing in (7, 3):
        forget(missing)
        runs.clear()
        assert report_bytes(evolab.run("s.toml", device=device).folder) == alone
        assert sum(runs) == missing and len(runs) <= 2
    assert not list(cache_folder("checkpoints").iterdir())


@pytest.mark.parametrize("settings", ["search_batch = 9", 'evolve = "all"', 'strategy = "cem"'])
def test_searches_that_cannot_share_a_batch_run_alone(monkeypatch, runs, settings):
    batch_on(monkeypatch, "cpu")
    evolab.run(study(settings), device="cpu", set={"learners.es_mlp.generations": 2})
    assert runs == [1] * 7


def test_an_interrupted_trial_keeps_its_own_checkpoint(monkeypatch, runs, in_process):
    batch_on(monkeypatch, "cpu")
    evolab.run(study(), device="cpu")
    forget(7)
    (cache_folder("checkpoints") / in_process[0].key).write_bytes(b"cut short")
    runs.clear()
    evolab.run("s.toml", device="cpu")
    assert (sum(runs[:-1]), runs[-1]) == (6, 1)


def test_a_failed_batch_is_named_and_its_trials_search_alone(monkeypatch, runs, capsys):
    def out_of_memory(searches):
        raise RuntimeError("out of memory")

    batch_on(monkeypatch, "cpu")
    monkeypatch.setattr(es_mlp_search, "_found_together", out_of_memory)
    assert len(evolab.run(study(), device="cpu").tables["leaderboard"])
    assert runs == [1] * 7
    assert "each search alone: ran out of memory" in capsys.readouterr().err


@pytest.mark.parametrize("device", DEVICES)
def test_workers_hand_their_searches_to_each_other(monkeypatch, device):
    batch_on(monkeypatch, device)
    handed, head_starts = {}, batching.head_starts
    monkeypatch.setattr("evolab.study.runner.head_starts", lambda *given: handed.update(head_starts(*given)) or handed)
    evolab.run(study(), device=device, jobs=1)
    assert len(handed) == len(list(cache_folder("trials").iterdir())) == 7


@pytest.mark.cuda
def test_a_batch_on_cuda_finds_what_the_cpu_does(stripes):
    def found(device):
        models = [evolab.learner("es_mlp", generations=12, device=device, random_state=seed) for seed in range(3)]
        parts = es_mlp_search._found_together([model.batchable_search(*stripes) for model in models])
        return [part["history"].numpy() for part in parts]

    np.testing.assert_allclose(found("cuda"), found("cpu"), atol=1e-3)
