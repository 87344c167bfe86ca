import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import evolab
from evolab.errors import InputError

SOURCE = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self, channels, classes, width=4, kernel=3, size=1, depth=1):
        inner = [nn.Conv2d(width, width, 1) for _ in range(depth - 1)]
        pool = nn.AdaptiveAvgPool2d(size)
        super().__init__(nn.Conv2d(channels, width, kernel), *inner, pool, nn.Flatten(), nn.LazyLinear(classes))

class Fixed(Net):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)

class Deaf(Net):
    def __init__(self, channels, classes, width=4):
        super().__init__(channels, classes)

class Needy(Net):
    def __init__(self, channels, classes, kernel):
        super().__init__(channels, classes, kernel=kernel)
"""
STUDY = 'data = "data.npz"\n[protocols.main]\nfolds = 2\nrepeats = 1\n[learners.cnn]\nwidth = 4\nepochs = 1\n'
MATCH = 'match = { learner = "cnn", on = "parameters" }'


def parameters(width=4, kernel=3, size=1, depth=1):
    return width * (3 * kernel**2 + 1) + (depth - 1) * width * (width + 1) + 3 * (width * size**2 + 1)


@pytest.fixture(autouse=True)
def own_nets(project):
    Path("own_nets.py").write_text(SOURCE)
    sys.path.append(str(project))
    yield
    sys.modules.pop("own_nets", None)


def write_study(kind, *lines):
    Path("s.toml").write_text(f'{STUDY}[learners.net]\nkind = "own_nets:{kind}"\nepochs = 1\n' + "\n".join(lines))


def facts(report):
    return report.results["record"]["protocols"]["main"]["learners"]


def test_arguments_reach_the_module_and_its_saved_model(stripes):
    model = evolab.learner("own_nets:Net", kernel=5, depth=2, size=8, arguments={"size": 2}, epochs=1)
    model = clone(model).fit(*stripes)
    assert model.size_.parameters == parameters(kernel=5, size=2, depth=2)
    assert model.tables_["input"]["height"] == [8]
    evolab.save_model(model, "m.evolab")
    loaded = evolab.load_model("m.evolab", trust=["own_nets:Net"])
    assert loaded.get_params()["kernel"] == 5
    np.testing.assert_array_equal(loaded.predict_proba(stripes[0]), model.predict_proba(stripes[0]))


def test_an_evolved_module_takes_arguments(stripes):
    model = evolab.learner("neuroevolution", architecture="own_nets:Net", arguments={"kernel": 1}, generations=0)
    assert model.fit(*stripes).size_.parameters == parameters(kernel=1)


def test_a_changed_argument_runs_that_learner_again(in_process):
    write_study("Net", "kernel = 5")
    assert facts(evolab.run("s.toml"))["net"]["parameters"] == parameters(kernel=5)
    in_process.clear()
    assert facts(evolab.run("s.toml", set=["learners.net.kernel=1"]))["net"]["parameters"] == parameters(kernel=1)
    assert [task.spec.kind for task in in_process] == ["own_nets:Net"] * 2


def test_a_search_tries_the_arguments(in_process):
    write_study("Needy", "tune = { space = { kernel = [1, 5] }, folds = 2 }")
    assert facts(evolab.run("s.toml", only="net"))["net"]["parameters"] >= parameters(kernel=1)
    assert {task.spec.parameters["kernel"] for task in in_process} == {1, 5}


def test_a_module_that_takes_a_width_is_matched_on_parameters(in_process):
    write_study("Net", MATCH)
    found = facts(evolab.run("s.toml"))
    closest = min((parameters(width) for width in range(1, 500)), key=lambda own: abs(own - found["cnn"]["parameters"]))
    assert found["net"]["parameters"] == closest != parameters()


@pytest.mark.parametrize("flags", [["--dry-run"], []])
@pytest.mark.parametrize(
    ("kind", "line", "message"),
    [
        ("Net", "kernle = 5", "Did you mean 'kernel'"),
        ("Net", "tune = { space = { kernle = [1, 5] } }", "Did you mean 'kernel'"),
        ("Net", "arguments = { kernle = 5 }", "unexpected keyword argument 'kernle'"),
        ("Net", "arguments = 5", "arguments must map names to values"),
        ("Net", "kernel = 40", "fails on 16×16 images"),
        ("Net", 'kernel = "5"', "fails on 16×16 images"),
        ("Needy", "", "missing 1 required positional argument: 'kernel'"),
        ("Fixed", "width = 8", "unexpected keyword argument 'width'"),
        ("Fixed", MATCH, "no width to adjust"),
        ("Deaf", MATCH, "Doubling width does not raise"),
        ("Net", f'[learners.lenet]\nkind = "cnn"\narchitecture = "lenet5"\n{MATCH}', "no width to adjust"),
        ("Net", '[learners.mine]\nkind = "predictions"\npath = "absent.csv"', "There is no file"),
    ],
)
def test_mistakes_are_refused_before_anything_trains(kind, line, message, flags, cli, in_process):
    write_study(kind, line)
    status, printed = cli("study", "s.toml", *flags)
    assert (status, in_process) == (2, [])
    assert message in printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--jobs", 0], "jobs must be"), (["--budget", "1m"], "--until-decided"), (["--out", "data.npz"], "data.npz")],
)
def test_a_dry_run_refuses_the_options_that_a_run_refuses(flags, message, cli, in_process):
    write_study("Net")
    refusal = cli("study", "s.toml", *flags)
    assert message in refusal[1]
    assert cli("study", "s.toml", "--dry-run", *flags) == refusal


def test_a_dry_run_fails_if_a_learner_cannot_be_made(cli, in_process):
    write_study("Crashing")
    with Path("own_nets.py").open("a") as file:
        file.write("\nclass Crashing(Net):\n    def __init__(self, channels, classes):\n        {}['gelu']\n")
    status, printed = cli("study", "s.toml", "--dry-run")
    assert (status, "Cannot make net: KeyError" in printed) == (1, True)


def test_a_state_dict_is_no_member(stripes):
    with pytest.raises(InputError, match="Load a state_dict into its module"):
        evolab.learner("voting", members=[{"weight": 1}], prefit=True).fit(*stripes)


def test_a_built_in_architecture_takes_no_arguments(stripes):
    with pytest.raises(InputError, match="takes no arguments"):
        evolab.learner("cnn", architecture="timm:resnet18", arguments={"pretrained": True}).fit(*stripes)
