import json
import os
import sys
from itertools import takewhile

import numpy as np
import pytest

# Test processes share the cores, and results depend on the thread count.
os.environ.setdefault("OMP_NUM_THREADS", "1")
if not os.environ.get("EVOLAB_TEST_NETWORK"):
    os.environ["HF_HUB_CACHE"] = os.devnull  # weights that this machine happens to have must not matter
    os.environ["EVOLAB_OFFLINE"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")
    if item.get_closest_marker("network") and not os.environ.get("EVOLAB_TEST_NETWORK"):
        pytest.skip("downloads pretrained weights; set EVOLAB_TEST_NETWORK=1")


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("EVOLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("EVOLAB_DATA", str(tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="session")
def stripes():
    """60 noisy 16x16 colour images in three classes, told apart by the height of a bright stripe."""
    labels = np.arange(60) % 3
    images = np.random.default_rng(0).integers(0, 130, (60, 16, 16, 3), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[1 + 5 * label : 5 + 5 * label] += 120
    images.flags.writeable = False
    return images, labels


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A folder with a random ResNet, as timm saves one."""
    import timm
    import torch
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("backbone")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        save_file(timm.create_model("test_resnet").state_dict(), folder / "model.safetensors")
    pixels = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.25] * 3, "interpolation": "bilinear"}
    (folder / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": pixels}))
    return str(folder)


@pytest.fixture
def project(tmp_path, monkeypatch, stripes):
    """A user's working directory, with the stripes in data.npz."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVOLAB_OFFLINE", "1")
    monkeypatch.setattr(sys, "path", list(sys.path))
    np.savez("data.npz", x=stripes[0], y=stripes[1])
    return tmp_path


@pytest.fixture
def in_process(monkeypatch):
    """Runs trials in this process, which spares each test the workers' start. Yields the tasks that were run."""
    from evolab import lab
    from evolab.study.executors.jobs import attempt
    from evolab.study.trial import Task

    ran = []

    class InProcess:
        slots = 1

        def __init__(self, data, *settings):
            self.data = data

        def run(self, jobs, deadline=None):
            for job in takewhile(bool, jobs):
                if isinstance(job.argument, Task):
                    ran.append(job.argument)
                yield job, attempt(self.data, job)

        def close(self):
            pass

    monkeypatch.setattr(lab, "Pool", InProcess)
    return ran


@pytest.fixture
def cli(monkeypatch, capsys):
    """Calls the command line in this process, and returns its exit status and all that it printed."""
    from evolab.cli.app import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["evolab", *map(str, arguments)])
        monkeypatch.setenv("COLUMNS", "400")
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main()
        printed = capsys.readouterr()
        return int(exit_.value.code or 0), printed.out + printed.err

    return call
