import socket
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from tests.data.file_server import FileServer


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("EVOLAB_OFFLINE", "1")
    monkeypatch.delenv("EVOLAB_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    look_up = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"A test tried to reach {host}.")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture
def serve(offline, monkeypatch):
    """Starts a `FileServer` on loopback with each call. Downloads are allowed, and do not pause between tries."""
    monkeypatch.delenv("EVOLAB_OFFLINE")
    monkeypatch.setattr("evolab.data.named.download.PAUSE_SECONDS", (0, 0, 0))
    with ExitStack() as stack:

        def start(files=None, **faults):
            server = stack.enter_context(FileServer(files or {}, **faults))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture(scope="session")
def picture():
    """A smooth colour picture, different for each seed."""

    def make(seed, size=(40, 30)):
        blobs = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), dtype=np.uint8)
        return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)

    return make


@pytest.fixture
def write(tmp_path, picture):
    """Write a picture under each name; return their root folder."""

    def files(*names, root="photos", size=(40, 30)):
        for seed, name in enumerate(names):
            file = tmp_path / root / name
            file.parent.mkdir(parents=True, exist_ok=True)
            picture(seed, size).save(file)
        return tmp_path / root

    return files


@pytest.fixture
def pets(write):
    return write("cat/0.png", "cat/1.png", "cat/2.png", "dog/3.png", "dog/4.png", "dog/5.png")
