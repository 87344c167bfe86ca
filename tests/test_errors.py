import errno

import numpy as np
import pytest
import torch
from PIL import Image

from evolab.data.decode.pixels import decode
from evolab.errors import InputError, for_terminal, is_out_of_memory
from evolab.study.executors.jobs import Job, attempt


def raising(error):
    def function(*arguments, **keywords):
        raise error

    return function


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda *_: np.empty(2**60, np.uint8), "ran out of memory"),
        (lambda *_: torch.empty(2**60, dtype=torch.uint8), "ran out of memory"),
        (raising(OSError(errno.ENOMEM, "Cannot allocate memory")), "ran out of memory"),
        (raising(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate")), "ran out of memory on the GPU"),
        (raising(RuntimeError("MPS backend out of memory (MPS allocated: 9 GiB)")), "ran out of memory on the GPU"),
        (raising(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")), "ran out of memory on the GPU"),
        pytest.param(
            lambda *_: torch.empty(2**42, device="cuda"), "ran out of memory on the GPU", marks=pytest.mark.cuda
        ),
    ],
)
def test_every_allocators_failure_is_named_as_out_of_memory(function, cause):
    failure = attempt(None, Job(function, None))
    assert (failure.cause, failure.out_of_memory, failure.trace) == (cause, True, "")


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: an illegal memory access was encountered"),
        InputError("There is no file out of memory.csv."),
        FileNotFoundError(errno.ENOENT, "No such file", "out of memory.csv"),
    ],
)
def test_other_errors_are_not(error):
    assert not is_out_of_memory(error)


@pytest.mark.parametrize("error", [OSError("out of memory error when reading image file"), OSError("decoder error -9")])
def test_a_picture_is_not_called_damaged_when_memory_runs_out(monkeypatch, error):
    monkeypatch.setattr(Image, "open", raising(error))
    with pytest.raises(MemoryError):
        decode(b"a picture", None)


def test_the_command_names_out_of_memory_in_one_line(cli, monkeypatch):
    damaged = InputError("The model is damaged.")
    damaged.__cause__ = MemoryError()
    for error in (MemoryError(), torch.OutOfMemoryError("CUDA out of memory.\nMore."), damaged):
        monkeypatch.setattr("evolab.cli.commands.application", raising(error))
        status, printed = cli("list")
        assert (status, printed.count("\n"), printed.startswith("Error: evolab ran out of memory.")) == (2, 1, True)


def test_control_characters_reach_the_terminal_as_escapes(cli, monkeypatch):
    monkeypatch.setattr("evolab.cli.commands.application", raising(InputError("No \x1b[2Jcafé\r.png.\nTry again.")))
    assert cli("list") == (2, "Error: No \\x1b[2Jcafé\\r.png.\nTry again.\n")
    assert for_terminal("\x9b\u202e\udce9 犬") == "\\x9b\\u202e\\udce9 犬"
