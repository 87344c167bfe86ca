import subprocess
import sys

import pytest
import torch

from evolab.evolve import minimize

SEARCH = """
import sys, torch
if sys.argv[1] == "removed":
    vars(torch.jit).pop("script", None)
else:
    torch.jit.script = "the user's own"
before = vars(torch.jit).get("script")
from evolab.evolve import minimize
for strategy in ("pgpe", "cem"):
    result = minimize(lambda x: (x - 1).square().sum(-1), torch.zeros(4), 20, strategy=strategy, mu=10, offspring=20)
    assert result.loss < result.history[0], strategy
assert vars(torch.jit).get("script") is before
"""


@pytest.mark.parametrize("script", ["removed", "present"])
def test_strategies_run_without_torchscript_and_leave_torch_as_it_was(script):
    done = subprocess.run([sys.executable, "-c", SEARCH, script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("strategy", "losses"),
    [
        ("pgpe", [25.55268795598483, 21.87705269529808]),
        ("cem", [16.794606606802734, 17.652537505837]),
    ],
)
def test_results_are_those_of_evotorch_with_torchscript(strategy, losses):
    """The losses come from torch 2.14.1, where EvoTorch's functions were scripted."""
    start = torch.zeros(40, dtype=torch.float64)
    sizes = {"mu": 12, "offspring": 25, "step_size": 0.1}
    result = minimize(lambda x: ((x - 1) ** 2).sum(-1), start, 30, strategy=strategy, seed=[3, 4], **sizes)
    assert result.loss.tolist() == pytest.approx(losses, rel=1e-5)
