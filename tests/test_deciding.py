import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tomli_w

import evolab
from evolab import deciding
from evolab.report.record import read_results

pytestmark = pytest.mark.usefixtures("project", "in_process")
PROTOCOLS = {"repeats": {"folds": 3}, "seeds": {"kind": "holdout", "test_fraction": 0.5}}
PROTOCOLS["draws"] = {"per_class": 2, "draws": 3}


def write_rows(count, path="rows.npz"):
    labels = np.arange(count) % 2
    np.savez(path, x=np.c_[labels, np.random.default_rng(0).random(count)], y=labels)


def write_study(protocol=None, rows=400, **settings):
    """`good` is far ahead of `poor` and slightly ahead of `near`."""
    shutil.copy(Path(__file__).with_name("study") / "guesser.py", ".")
    write_rows(rows)
    skills = {"good": 0.75, "near": 0.71, "poor": 0.2}
    learners = {
        name: {"kind": "guesser:Guesser", "skill": skill, "salt": salt} | settings
        for salt, (name, skill) in enumerate(skills.items())
    }
    study = {"data": "rows.npz", "learners": learners, "protocols": {"main": protocol or PROTOCOLS["repeats"]}}
    Path("s.toml").write_text(tomli_w.dumps(study | {"questions": [{"a": ["near", "poor"], "b": "good"}]}))


def verdicts(results):
    return [comparison["verdict"] for comparison in results["protocols"]["main"]["comparisons"]]


def rounds(results):
    return {name: own["rounds"] for name, own in results["protocols"]["main"]["learners"].items()}


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and not path.name.startswith("cost"))
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize("word", PROTOCOLS)
def test_only_open_questions_get_further_fits_and_the_report_reruns_to_the_same_bytes(cli, in_process, word):
    write_study(PROTOCOLS[word])
    before = evolab.run("s.toml").results
    assert verdicts(before) == ["undecided", "worse"]
    status, printed = cli("study", "s.toml", "--until-decided")
    after = read_results(Path("reports/s"))
    assert (status, verdicts(after)) == (0, ["worse", "worse"])
    assert f" {word} for near, good" in printed
    assert rounds(after)["near"] == rounds(after)["good"] > rounds(after)["poor"] == rounds(before)["poor"]
    assert len(in_process) == len({task.key for task in in_process})

    written, trained = files("reports/s"), len(in_process)
    again = re.findall(r"^\s*python -m evolab\.study (.*)$", Path("reports/s/README.md").read_text(), re.MULTILINE)[-1]
    assert cli("study", *shlex.split(again))[0] == 0
    assert (files("reports/s"), len(in_process)) == (written, trained)
    assert cli("check", "--strict")[0] == cli("study", "s.toml", "--check")[0] == 0


def test_it_stops_where_more_fits_cannot_help_and_the_images_that_it_asks_for_do(cli):
    write_study(steady=True, rows=400)
    study = Path("s.toml").read_text()
    Path("s.toml").write_text(study.replace("0.71", "0.68"))
    report = evolab.run("s.toml", until_decided=True)
    assert verdicts(report.results)[0] == "undecided"
    assert rounds(report.results)["near"] <= 2
    assert "gain is below" in report.markdown
    write_rows(400 + int(re.search(r"([\d,]+) further rows", report.markdown)[1].replace(",", "")))
    assert verdicts(evolab.run("s.toml").results)[0] == "worse"


def test_the_command_that_an_open_answer_gives_decides_it(cli):
    write_study(PROTOCOLS["seeds"], rows=600)
    advised = re.search(r"`python -m evolab\.study (.*?seeds=\d+)`", evolab.run("s.toml").markdown)[1]
    assert cli("study", *shlex.split(advised), "--out", "more")[0] == 0
    assert verdicts(read_results(Path("more"))) == ["worse", "worse"]


def test_a_spent_budget_stops_it_and_names_what_is_open(cli, monkeypatch):
    write_study()
    monkeypatch.setattr(deciding, "SLOWER", 1e12)
    status, printed = cli("study", "s.toml", "--until-decided", "--budget", "20s")
    assert (status, set(rounds(read_results(Path("reports/s"))).values())) == (0, {1})
    assert "budget ended while more fits could still have changed near against good" in printed


def test_a_learner_that_fails_on_a_further_seed_has_failed(in_process):
    write_study(PROTOCOLS["seeds"])
    evolab.run("s.toml", out="first")
    seeds = sorted({task.seed for task in in_process})
    report = evolab.run("s.toml", until_decided=True, set={"learners.near.fails_after": seeds})
    assert report.failures == {"near": "RuntimeError: an unlucky seed"}


def test_a_member_keeps_all_of_its_seeds_where_its_ensemble_stops_earlier():
    write_study()
    vote = {"learners.vote": {"kind": "voting", "members": [{"of": "good", "count": 3}]}}
    Path("s.toml").write_text(Path("s.toml").read_text() + "[learners.vote]\n")
    results = evolab.run("s.toml", set=vote | {"protocols.main.extended.good": 2}).results
    good, vote = (results["protocols"]["main"]["learners"][name] for name in ("good", "vote"))
    assert (good["runs"], good["rounds"], vote["rounds"]) == (3, 2, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--budget 1m", "Add that option"),
        ("--until-decided --budget soon", "Write it as 90s"),
        ("--until-decided --confirm", "evaluated once"),
    ],
)
def test_options_that_do_not_go_together_are_refused(cli, arguments, message):
    write_study()
    status, printed = cli("study", "s.toml", *arguments.split())
    assert (status, message in printed) == (2, True)


def test_a_budget_is_read_in_seconds_minutes_or_hours():
    assert [deciding.parse_budget(text) for text in ("90", "5m", "1.5 h")] == [90, 300, 5400]


def test_it_says_why_an_undecided_comparison_gets_no_more_fits(cli):
    write_study(PROTOCOLS["seeds"], steady=True)
    printed = cli("study", "s.toml", "--until-decided", "--set", "learners.near.skill=0.75")[1]
    assert "1 is in need of more images rather than more fits and 1 is decided" in printed


def test_the_advised_draws_fit_into_the_advised_images_where_one_class_is_small():
    def write(count):
        labels = (np.arange(count) % 10 == 0).astype(int)
        np.savez("rows.npz", x=np.c_[labels, np.random.default_rng(0).random(count)], y=labels)

    write_study({"per_class": 5, "draws": 3})
    write(200)
    advice = re.search(
        r"([\d,]+) further rows, in the classes' present shares, and (\d+) draws", evolab.run("s.toml").markdown
    )
    write(200 + int(advice[1].replace(",", "")))
    assert evolab.run("s.toml", set={"protocols.main.draws": int(advice[2])}).complete
