import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import evolab
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
QUESTION = "[[questions]]\na = 'forest'\nb = 'stump'\n"
CRIPPLED = {"learners.forest": {"n_estimators": 1, "max_depth": 1}}
PROTOCOL = "folds = 5\nrepeats = 2"
WORKFLOW = Path(__file__).parents[3] / ".github/workflows/reports.yml"


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def commit():
    git("add", "-A")
    git("commit", "-m", "Change")


@pytest.fixture
def old():
    return evolab.run(write_study(QUESTION, protocol=PROTOCOL), out="old").folder


def test_a_real_loss_fails_and_names_its_setting_classes_and_flipped_verdict(cli, old):
    evolab.run("s", out="new", set=CRIPPLED)
    status, printed = cli("diff", old, "new", "--fail-on-regression")
    assert status == 1
    assert "a real loss for `forest`" in printed
    assert "| `learners.forest.n_estimators` | `4` | `1` |" in printed
    assert "`forest` lost on" in printed
    assert "`forest` against `stump`: better → **" in printed
    assert "The same predictions as before: `stump`" in printed
    assert cli("diff", old, "new")[0] == cli("diff", "new", old, "--fail-on-regression")[0] == 0


def test_noise_is_no_regression(cli, old):
    evolab.run("s", out="new", set={"learners.forest.n_estimators": 3})
    status, printed = cli("diff", old, "new", "--fail-on-regression")
    assert (status, printed.startswith("**The gate passes:**")) == (0, True)


def test_added_and_removed_learners_are_listed(cli, old):
    Path("s.toml").write_text(Path("s.toml").read_text().replace("stump", "bush") + "[learners.shrub]\nlike = 'bush'\n")
    printed = cli("diff", old, evolab.run("s", out="new").folder)[1]
    assert "Added: `bush`" in printed
    assert "Removed: `stump`" in printed


def test_the_workflows_commands_work_on_two_branches(cli, tmp_path_factory):
    git("init", "-b", "main")
    evolab.run(write_study(QUESTION, protocol=PROTOCOL))
    evolab.run(write_study(path="same.toml"))
    commit()
    git("checkout", "-b", "change")
    Path("s.toml").write_text(Path("s.toml").read_text().replace("n_estimators = 4", "n_estimators = 1\nmax_depth = 1"))
    evolab.run("s")
    evolab.run(write_study(path="fresh.toml"))
    commit()
    steps = {
        step.get("id"): step.get("run") for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["review"]["steps"]
    }
    scratch = tmp_path_factory.mktemp("runner")
    variables = {"BASE": "main", "RUNNER_TEMP": str(scratch), "GITHUB_STEP_SUMMARY": str(scratch / "summary")}
    environment = os.environ | variables | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def step(name):
        return subprocess.run(["bash", "-eo", "pipefail", "-c", steps[name]], env=environment, check=False).returncode

    assert (step("check"), step("diff")) == (0, 1)
    summary = (scratch / "summary").read_text()
    assert "## `s`: a real loss" in summary
    assert "## `fresh`: new" in summary
    assert "## `same`" not in summary
    assert (scratch / "comment.md").read_text() in summary
    assert cli("diff", "main", "HEAD", "--study", "same") == (0, "## `same`: unchanged\n")
    assert cli("diff", "HEAD", ".") == (0, "No report has changed.\n")
    assert cli("diff", "HEAD", ".", "--fail-on-regression")[0] == 0
    assert cli("diff", "mian", "HEAD") == (2, "Error: mian is neither a report folder nor a git revision.\n")


@pytest.mark.parametrize(
    ("existing", "call"), [("", "POST repos/o/r/issues/3/comments"), ("77", "PATCH repos/o/r/issues/comments/77")]
)
def test_the_workflow_keeps_one_comment(project, existing, call):
    fake = project / "gh"
    fake.write_text(f'#!/bin/sh\nif [ "$2" = --paginate ]; then echo {existing}; else echo "$@" >calls; fi\n')
    fake.chmod(0o755)
    variables = {"COMMENT": "aGk=", "NUMBER": "3", "GITHUB_REPOSITORY": "o/r", "RUNNER_TEMP": str(project)}
    script = yaml.safe_load(WORKFLOW.read_text())["jobs"]["comment"]["steps"][0]["run"]
    subprocess.run(["bash", "-ec", script], env=variables | {"PATH": f"{project}:{os.environ['PATH']}"}, check=True)
    assert call in Path("calls").read_text()
    assert Path("body.md").read_text() == "<!-- evolab -->\nhi"
