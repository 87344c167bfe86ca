"""A search's candidates are trials like any other."""

import shutil
from dataclasses import astuple

import numpy as np
import pytest

import evolab
from benchmarks.processes import report_bytes
from evolab import lab
from evolab.folders import cache_folder
from evolab.study import runner
from evolab.study.definition.specs import build
from evolab.study.executors.jobs import attempt
from evolab.study.progress import Progress
from tests.small import write_study
from tests.study.test_runner import finished

pytestmark = pytest.mark.usefixtures("project", "in_process")
ONE_SPLIT = "kind = 'holdout'\nseeds = 1"
TREES = """
[learners.searched]
like = "stump"
[learners.searched.tune]
method = "genetic"
budget = 8
folds = 2
ensemble = 2
space = { max_depth = { low = 1, high = 9 }, size = { low = 2, high = 16 } }
"""
SEARCHES = {
    "evolved cnns": "kind = 'cnn'\nwidth = 4\nepochs = 3\nflip = false\n"
    "tune = { method = 'genetic', budget = 9, ensemble = 2, validation_fraction = 0.3 }",
    "tpe": "like = 'searched'\ntune = { method = 'tpe', budget = 8, space = { size = { low = 1, high = 16 } } }",
    "vote of searches": "kind = 'voting'\nmembers = [{ of = 'searched', count = 2 }, 'stump']",
    "search of a vote": "kind = 'voting'\nmembers = ['stump', 'forest']\n"
    "tune = { ensemble = 2, space = { vote = ['hard', 'weighted'], weights = ['none', [1, 3], [1, 0]] } }",
    "failing settings": "kind = 'sklearn.neighbors:KNeighborsClassifier'\n"
    "tune = { space = { n_neighbors = [999, 3, 9], classifier__p = [1, 2] } }",
}


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_in_a_study_equals_the_same_one_standing_alone(name):
    write_study(f"{TREES}[learners.mine]\n{SEARCHES[name]}", protocol=ONE_SPLIT)
    run = finished(only=["mine"])
    task, data = run.plan.runs["cv"]["mine"][0][0], run.inputs.dataset
    alone = build(task.spec, {"n_jobs": 1}).set_params(random_state=task.seed)
    alone.fit(data.images[task.train], data.labels[task.train])
    trial = run.trials[task.key]
    np.testing.assert_allclose(alone.predict_proba(data.images[task.test]), trial.probabilities, atol=1e-6)
    assert trial.size == astuple(alone.size_)
    assert trial.tables.get("tuning") == alone.tables_.get("tuning")


def test_an_interrupted_search_resumes_to_the_same_report(in_process, monkeypatch):
    first = report_bytes(evolab.run(write_study(TREES), only="searched").folder)
    whole = len(in_process)
    shutil.rmtree(cache_folder("trials"))
    in_process.clear()

    def interrupted(data, task):
        if len(in_process) == 30:
            raise KeyboardInterrupt
        return run_task(data, task)

    run_task = runner.run_task
    monkeypatch.setattr(runner, "run_task", interrupted)
    with pytest.raises(KeyboardInterrupt):
        evolab.run("s.toml", only="searched")
    report = evolab.run("s.toml", only="searched")
    assert len(in_process) == whole + 1 == 3 * (8 * 2 + 2) + 1
    assert report_bytes(report.folder) == first
    assert "Kept as member" in report.markdown


def test_the_order_in_which_candidates_finish_changes_nothing_and_rounds_overlap(monkeypatch):
    class Backwards:
        slots, overlapped = 20, False

        def __init__(self, data, *settings):
            self.data = data

        def run(self, jobs, deadline=None):
            jobs, busy = iter(jobs), []
            while True:
                while len(busy) < self.slots and (job := next(jobs, None)):
                    busy.append(job)
                if not busy:
                    return
                Backwards.overlapped |= {getattr(job.argument, "may_fail", None) for job in busy} == {True, False}
                job = busy.pop()
                yield job, attempt(self.data, job)

        def close(self):
            pass

    first = report_bytes(evolab.run(write_study(TREES), only="searched").folder)
    shutil.rmtree(cache_folder("trials"))
    monkeypatch.setattr(lab, "Pool", Backwards)
    assert report_bytes(evolab.run("s.toml", only="searched").folder) == first
    assert Backwards.overlapped  # one split's members trained while another still searched


def test_learners_share_the_candidates_that_they_have_in_common_and_each_pays_for_them(in_process):
    search = "[learners.{}]\nlike = 'stump'\ntune = {{ ensemble = {}, space = {{ size = [2, 4, 8] }} }}\n".format
    write_study(search("one", 1) + search("two", 2), protocol=ONE_SPLIT)
    run = finished(only=["one", "two"])
    assert len(in_process) == 3 * 3 + 2
    assert [len(run.plan.runs["cv"][name][0][0].parts) for name in ("one", "two")] == [10, 11]


def test_a_setting_that_diverges_loses_and_is_not_tried_again(in_process):
    body = "[learners.cnn]\nwidth = 4\nepochs = 2\nflip = false\n"
    write_study(body + "tune = { folds = 2, space = { learning_rate = [1e30, 0.01] } }", protocol=ONE_SPLIT)
    report = evolab.run("s", only="cnn")
    assert not report.failures and "training diverged" in report.markdown
    evolab.run("s", only="cnn")
    assert len(in_process) == 2 * 2 + 1


def test_a_member_that_raises_makes_only_its_setting_of_the_ensemble_lose():
    body = "[learners.near]\nkind = 'sklearn.neighbors:KNeighborsClassifier'\nn_neighbors = 17\n"
    body += "[learners.stacking]\nmembers = ['near']\ntune = { folds = 2, space = { folds = [2, 4] } }"
    write_study(body, protocol=ONE_SPLIT)
    run = finished(only=["stacking"])
    problems = run.trials[run.plan.runs["cv"]["stacking"][0][0].key].tables["tuning"]["problem"]
    assert "Expected n_neighbors" in problems[0] and problems[1] is None


def test_a_search_in_which_every_setting_raises_fails_alone_each_time():
    body = "[learners.near]\nkind = 'sklearn.neighbors:KNeighborsClassifier'\ntune.space.n_neighbors = [998, 999]"
    for _ in range(2):
        failures = evolab.run(write_study(body)).failures
        assert list(failures) == ["near"] and failures["near"].startswith("Every setting of the search failed")


def test_a_fault_of_the_machine_is_not_stored_as_a_lost_setting(monkeypatch):
    def full_disk(data, task):
        if task.may_fail:
            raise OSError("disk full")
        return run_task(data, task)

    run_task = runner.run_task
    monkeypatch.setattr(runner, "run_task", full_disk)
    assert evolab.run(write_study(TREES, protocol=ONE_SPLIT)).failures == {"searched": "OSError: disk full"}
    monkeypatch.setattr(runner, "run_task", run_task)
    assert not evolab.run("s").failures


def test_a_dry_run_and_the_progress_count_the_rounds_to_come(cli, monkeypatch):
    write_study(TREES)
    printed = cli("study", "s", "--only", "searched", "--dry-run")[1]
    assert "27 trials, 0 cached, 27 to run.\nAbout 30 more" in printed
    lines = []
    monkeypatch.setattr(Progress, "close", lambda self: lines.append(self._line()))
    finished(only=["searched"])
    assert lines[-1].startswith("54 of 54 trials")
    printed = cli("study", "s", "--only", "searched", "--dry-run")[1]
    assert "57 trials, 57 cached, 0 to run." in printed and "more" not in printed


def test_a_search_of_too_many_trials_is_refused_at_once():
    write_study(TREES.replace("budget = 8", "budget = 1000000000").replace("high = 9", "high = 1000000000"))
    with pytest.raises(evolab.InputError, match="over 100,000 trials"):
        evolab.run("s")


def test_the_compute_of_a_search_cannot_be_matched():
    write_study(TREES + "[learners.cnn]\nmatch = { learner = 'searched', on = 'compute' }")
    with pytest.raises(evolab.InputError, match="not known before it is fitted"):
        evolab.run("s", only="cnn")
