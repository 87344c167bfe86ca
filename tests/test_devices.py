import subprocess
import sys
from types import SimpleNamespace

import pytest

from evolab import devices
from evolab.devices import find_gpus, has_kernels, resolve_device, usable_gpus
from evolab.errors import InputError

CURRENT_WHEEL = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(monkeypatch):
    """Fakes torch on a machine with these GPUs. Returns the devices that it is told to make current."""

    def fake(*architectures, built_for=CURRENT_WHEEL, mps=False):
        def properties(index):
            name = architectures[index]
            major, minor = divmod(int(name[3:]), 10) if name.startswith("sm_") else (9, 0)
            return SimpleNamespace(name="Card", major=major, minor=minor, gcnArchName=name, total_memory=8 * 10**9)

        current = []
        cuda = SimpleNamespace(
            is_available=lambda: bool(architectures),
            device_count=lambda: len(architectures),
            get_device_properties=properties,
            get_arch_list=lambda: built_for,
            set_device=current.append,
        )
        torch = SimpleNamespace(
            __version__="2.14.1",
            version=SimpleNamespace(hip="7.0" if built_for[0].startswith("gfx") else None),
            cuda=cuda,
            backends=SimpleNamespace(mps=SimpleNamespace(is_available=lambda: mps)),
            mps=SimpleNamespace(recommended_max_memory=lambda: 5 * 10**9),
        )
        monkeypatch.setitem(sys.modules, "torch", torch)
        monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
        return current

    for cached in (find_gpus, resolve_device):
        cached.cache_clear()
    yield fake
    for cached in (find_gpus, resolve_device):
        cached.cache_clear()


@pytest.mark.parametrize(
    ("architecture", "built_for", "expected"),
    [
        ("sm_61", CURRENT_WHEEL, False),
        ("sm_70", CURRENT_WHEEL, False),
        ("sm_75", CURRENT_WHEEL, True),
        ("sm_89", CURRENT_WHEEL, True),
        ("sm_130", CURRENT_WHEEL, False),
        ("sm_130", [*CURRENT_WHEEL, "compute_120"], True),
        ("sm_70", [*CURRENT_WHEEL, "compute_120"], False),
        ("sm_90", ["sm_90a"], True),
        ("sm_103", ["sm_100a", "compute_100a"], False),
        ("sm_103", ["sm_100f"], True),
        ("sm_120", ["compute_100f"], False),
        ("sm_61", [], True),
        ("gfx90a", ["gfx908", "gfx90a:xnack-"], True),
        ("gfx1031", ["gfx1030", "gfx1100"], False),
        ("gfx1031", ["gfx10-3-generic"], True),
    ],
)
def test_which_gpus_a_build_has_kernels_for(architecture, built_for, expected):
    assert has_kernels(architecture, built_for) is expected


def test_auto_passes_over_a_gpu_without_kernels_and_says_so_once(machine, capsys):
    machine("sm_61")
    assert [resolve_device("auto"), resolve_device("auto")] == ["cpu", "cpu"]
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Using the CPU, because torch 2.14.1 has no kernels for the Card (sm_61).")
    with pytest.raises(InputError, match=r"'cuda' was asked for, but torch 2\.14\.1 has no kernels"):
        resolve_device("cuda")


def test_of_mixed_gpus_the_usable_ones_are_taken(machine, capsys):
    current = machine("sm_61", "sm_86", "sm_52", "sm_90")
    assert resolve_device("auto") == "cuda"
    assert ([gpu.index for gpu in usable_gpus("cuda")], current, capsys.readouterr().err) == ([1, 3], [1], "")


@pytest.mark.parametrize(("chip", "expected"), [("gfx90a:sramecc+:xnack-", "cuda"), ("gfx803", "cpu")])
def test_a_rocm_build_is_judged_by_the_chip(machine, chip, expected):
    machine(chip, built_for=["gfx90a", "gfx1100"])
    assert resolve_device("auto") == expected


def test_an_apple_gpu_is_mps_and_not_cuda(machine):
    machine(mps=True)
    assert (resolve_device("auto"), usable_gpus("mps")[0].memory) == ("mps", 5 * 10**9)
    with pytest.raises(InputError, match="finds no such GPU here"):
        resolve_device("cuda")


@pytest.mark.cuda
def test_a_real_gpu_is_found_without_taking_its_memory():
    script = (
        "from evolab.devices import resolve_device; import torch\n"
        "print(resolve_device('auto'), torch._C._cuda_hasPrimaryContext(0))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "cuda False\n"
