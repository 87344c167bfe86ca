"""Ray only ever starts here in a network namespace that has nothing but loopback."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import evolab
from benchmarks.processes import report_bytes
from evolab.devices import Gpu, find_gpus
from evolab.study.executors.cluster import cluster_device
from tests.study.processes import (
    ROOT,
    STUDY,
    environment,
    fits,
    outcome,
    started,
    study,
    survivors,
    troubled_study,
    unshared,
    until,
)
from tests.study.ray_node import ADDRESS

pytestmark = pytest.mark.usefixtures("project")
# Every Python process of the cluster loads this. It notes, and stops, any attempt to reach another host.
WATCH = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        to = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(to, tuple) and to[0] not in ("127.0.0.1", "::1", "localhost", None):
            with open(os.environ["FITS"] + "/outside", "a") as file:
                print(to, sys.argv[0], file=file)
            raise OSError("not loopback")
sys.addaudithook(watch)
"""
# Ray is imported first. It must neither look for the machine's address nor detect TPUs.
AFTER_RAY = """
import ray
from ray._private.accelerators import TPUAcceleratorManager
from evolab.cli.app import main
ray._private.services.node_ip_address_from_perspective = None
TPUAcceleratorManager.get_current_node_num_accelerators = None
main(only="study")
"""


@pytest.fixture
def isolated(project, monkeypatch):
    """The command that runs another in this test's network namespace."""
    if not (shutil.which("ip") and shutil.which("nsenter")):
        pytest.skip("needs ip and nsenter, to keep Ray in a network namespace")
    holder = [*unshared("--net", "--mount"), "sh", "-c", "ip link set lo up && echo up && cat"]
    # Ray's socket paths must be short.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as temp,
        subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/") as namespace,
    ):
        if not namespace.stdout.readline():
            pytest.skip("cannot bring up loopback in a new network namespace")
        enter = ["nsenter", "--target", str(namespace.pid), "--user", "--net", "--preserve-credentials"]
        names = [sys.executable, "-c", "import socket; print(socket.if_nameindex())"]
        if subprocess.check_output([*enter, *names], text=True).strip() != "[(1, 'lo')]":
            pytest.skip("a new network namespace has more than loopback here")
        Path(temp, "sitecustomize.py").write_text(WATCH)
        monkeypatch.setenv("RAY_TMPDIR", temp)
        monkeypatch.setenv("HOME", temp)
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        yield enter
    assert not Path("fits/outside").exists(), Path("fits/outside").read_text()


def watched():
    return {"PYTHONPATH": f"{os.environ['RAY_TMPDIR']}:{ROOT}"}


def listening(pid):
    """The TCP addresses listened on in a process's network namespace, in the kernel's notation."""
    rows = [
        line.split() for name in ("tcp", "tcp6") for line in Path(f"/proc/{pid}/net/{name}").read_text().splitlines()
    ]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A"}


def test_a_local_cluster_is_private_and_learners_fail_alone_on_it(isolated):
    troubles = {"good": "held", "slow": "hang", "dead": "die", "wrong": "raise"}
    troubled_study(troubles | {"crowded": "memory once", "importing": "slow import"}, "time_limit = 3", folds=2)
    Path("slow_library.py").write_text("import time\ntime.sleep(4)")
    command = [*isolated, sys.executable, "-c", AFTER_RAY, *STUDY[3:]]
    with started("--ray", "local", "--jobs", "1", command=command, **watched()) as process:
        until(lambda: fits() or process.poll() is not None)
        assert process.poll() is None, outcome(process)[1]
        addresses = listening(process.pid)
        commands = [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])]
        status, printed = outcome(process)
    ours = [" ".join(words) for words in commands if os.environ["RAY_TMPDIR"] in " ".join(words or ())]
    assert ours
    assert not [line for line in ours if "dashboard/dashboard.py" in line]
    assert addresses
    assert addresses <= {"0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000"}
    assert status == 1, printed
    failures = json.loads(Path("reports/s/results.json").read_text())["record"]["protocols"]["cv"]["failures"]
    assert {name: failure["cause"] for name, failure in failures.items()} == {
        "slow": "passed its time limit of 3 s",
        "dead": "its worker was lost (it crashed or ran out of memory, or its node went down), even when it ran alone",
        "wrong": "ZeroDivisionError: no luck",
    }
    assert printed.count("will run again alone") == 1
    assert [trouble for *_, trouble in fits()].count("die") == 3
    until(lambda: not survivors(), 30)


@contextmanager
def node(isolated, name, shared, gpus=0):
    """A node with a cache and working folder of its own, which cannot see the study's folder or the driver's cache."""
    temp = os.environ["RAY_TMPDIR"]
    home = Path(temp, f"{name}-home")
    home.mkdir()
    hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
    command = [*isolated, "unshare", "--mount", "sh", "-c", hide, "sh", Path.cwd(), os.environ["EVOLAB_CACHE"]]
    command += [sys.executable, Path(__file__).parents[1] / "ray_node.py", name, temp, str(gpus)]
    variables = environment(**watched(), **shared, NODE=name, EVOLAB_CACHE=home / "cache")
    with subprocess.Popen(command, env=variables, cwd=home) as process:

        def kill():
            if process.poll() is None:
                for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        each.send_signal(signal.SIGKILL)
                process.wait()

        try:
            until(lambda: Path(temp, name).exists() or process.poll() is not None)
            assert process.poll() is None
            yield kill
        finally:
            kill()


def test_two_nodes_of_which_one_is_killed_give_the_local_report(isolated, tmp_path_factory):
    Path("fits").symlink_to(tmp_path_factory.mktemp("fits"))
    forest = 'kind = "random_forest"\nn_estimators = 2\nmax_depth = 1'
    search = 'like = "forest"\ntune = { method = "genetic", ensemble = 2, space.size = { low = 1, high = 8 } }'
    troubled_study({"mine": "held", "forest": forest, "voting": 'members = ["mine", "forest"]', "search": search})
    shared = {"FITS": Path("fits").resolve(), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0}
    Path("fits/held").touch()
    with (
        node(isolated, "head", shared),
        node(isolated, "second", shared) as kill_second,
        started("--ray", ADDRESS, "--out", "ray", command=[*isolated, *STUDY], **watched(), **shared) as process,
    ):
        until(lambda: len(fits()) == 2 or process.poll() is not None)
        assert {name for _, name, _ in fits()} == {"head", "second"}, outcome(process)[1]
        kill_second()
        Path("fits/held").unlink()
        status, printed = outcome(process)
    assert status == 0, printed
    assert [name for _, name, _ in fits()].count("head") == 3
    shutil.rmtree(Path(os.environ["EVOLAB_CACHE"], "trials"))
    assert study("--out", "local", "--jobs", "1")[0] == 0
    assert report_bytes("ray") == report_bytes("local")


# Ray's workers load this as sitecustomize. torch has no way to fake a GPU, so evolab's own question is answered.
APPLE_GPU = """
if any(word.endswith("default_worker.py") for word in sys.argv):
    import evolab.devices as devices
    devices.find_gpus = lambda: (devices.Gpu("mps", 0, 10**10),)
"""


@pytest.mark.parametrize("device", ["cpu", "mps"])
def test_the_nodes_own_torch_says_what_rays_gpu_is(isolated, tmp_path_factory, device):
    if device == "cpu" and find_gpus():
        pytest.skip("needs a machine without a GPU")
    if device == "mps":
        Path(os.environ["RAY_TMPDIR"], "sitecustomize.py").write_text(WATCH + APPLE_GPU)
    Path("fits").symlink_to(tmp_path_factory.mktemp("fits"))
    troubled_study({"mine": ""}, folds=2)
    shared = {"FITS": Path("fits").resolve(), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0}
    with node(isolated, "head", shared, gpus=1):
        command = [*isolated, *STUDY, "--device", "auto"]
        status, printed = study("--ray", ADDRESS, command=command, **watched(), **shared)
    assert status == 0, printed
    assert f"the device `{device}`" in Path("reports/s/cost.md").read_text()


GOOD, OLD, APPLE = Gpu("cuda", 0, 10**10), Gpu("cuda", 1, 10**10, "it is too old."), Gpu("mps", 0, 10**10)


@pytest.mark.parametrize(
    ("found", "device", "nodes"),
    [
        ({"a": ()}, "cpu", ""),
        ({"a": (APPLE,)}, "mps", "a"),
        ({"a": (OLD,)}, "cpu", ""),
        ({"a": (APPLE,), "b": (GOOD,), "c": (GOOD, OLD), "d": (), "e": (GOOD, GOOD)}, "cuda", "be"),
    ],
)
def test_trials_go_only_to_nodes_whose_gpus_torch_can_use(found, device, nodes):
    assert cluster_device("auto", found) == (device, {name: found[name] for name in nodes})


@pytest.mark.parametrize(("gpus", "reason"), [((APPLE,), "no such GPU on the Ray cluster"), ((OLD,), "too old")])
def test_cuda_is_refused_on_a_cluster_that_cannot_run_it(gpus, reason):
    with pytest.raises(evolab.InputError, match=reason):
        cluster_device("cuda", {"a": gpus})


def test_an_address_without_a_cluster_is_refused(isolated):
    troubled_study({"good": ""})
    status, printed = study("--ray", ADDRESS, command=[*isolated, *STUDY], **watched())
    assert (status, "Cannot join the Ray cluster" in printed) == (2, True), printed


def test_a_client_address_is_refused():
    troubled_study({"good": ""})
    with pytest.raises(evolab.InputError, match="Run it on one of the nodes"):
        evolab.run("s", ray="ray://127.0.0.1:10001")
