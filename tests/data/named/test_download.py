import hashlib
import random
import socket
import time
from types import SimpleNamespace

import pytest

from evolab.data.named.catalogue import Remote
from evolab.data.named.download import PAUSE_SECONDS, download
from evolab.data.named.partial_download import CHUNK_BYTES
from evolab.errors import InputError, UnavailableError
from evolab.folders import data_folder

STEP = 2 * CHUNK_BYTES
BODY, OTHER = (random.Random(seed).randbytes(8 * STEP) for seed in (0, 1))
GOOD, WRONG, PAGE = ({"a.tar": body} for body in (BODY, OTHER, b"\n<html>We are down for maintenance.</html>"))


def fetch(*servers):
    urls = tuple(f"{server.url}/a.tar" for server in servers)
    return download(Remote(urls, f"sha256:{hashlib.sha256(BODY).hexdigest()}", "set/a.tar"))


def arrives(*servers):
    """Whether the right file, and nothing else, is on disk after a download."""
    file = fetch(*servers)
    return file.read_bytes() == BODY and list(file.parent.iterdir()) == [file]


def leave(name, content):
    folder = data_folder() / "downloads" / "set"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


@pytest.fixture
def down():
    """An address that refuses connections."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield SimpleNamespace(url=f"http://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_file_is_fetched_once_and_from_the_first_address(serve):
    first, second = serve(GOOD), serve(GOOD)
    assert arrives(first, second)
    assert arrives(first, second)
    assert (first.requests, second.requests) == ([0], [])


def test_a_damaged_file_is_fetched_again_or_refused_offline(serve, monkeypatch):
    leave("a.tar", OTHER)
    assert arrives(serve(GOOD))
    leave("a.tar", OTHER)
    monkeypatch.setenv("EVOLAB_OFFLINE", "1")
    with pytest.raises(InputError, match="does not have the expected checksum"):
        fetch(serve(GOOD))


@pytest.mark.parametrize("status", [429, 503, None])
def test_a_busy_server_is_asked_again(serve, status):
    server = serve(GOOD, statuses=[status] * 2)
    assert arrives(server)
    assert len(server.requests) == 3


def test_retries_end_and_every_address_is_named_with_its_cause(serve, down):
    busy, empty, page = serve(GOOD, statuses=[503] * 99), serve(), serve(PAGE)
    with pytest.raises(UnavailableError, match=r"HTTP 503.*HTTP 404.*error page.*no answer"):
        fetch(busy, empty, page, down)
    assert [len(server.requests) for server in (busy, empty, page)] == [4, 1, 1]


@pytest.mark.parametrize(
    "faults",
    [
        {"files": {}},
        {"files": PAGE},
        {"files": WRONG},
        {"files": WRONG, "cut": STEP},
        {"files": WRONG, "cut": STEP, "ranges": False},
        {"files": GOOD, "statuses": [500] * 99},
    ],
    ids=["missing", "error page", "wrong file", "wrong file in pieces", "start of a wrong file", "busy"],
)
def test_the_next_address_serves_what_the_first_does_not(serve, down, faults):
    assert arrives(serve(**faults), down, serve(GOOD))


@pytest.mark.parametrize("cut", [None, STEP])
def test_a_wrong_file_is_an_error_and_is_discarded(serve, down, cut):
    with pytest.raises(InputError, match="wrong checksum") as caught:
        fetch(serve(WRONG, cut=cut), down)
    assert not isinstance(caught.value, UnavailableError)
    assert not list(data_folder().rglob("a.tar*"))


def test_cuts_cost_no_bytes_and_no_retries(serve):
    server = serve(GOOD, cut=STEP)
    assert arrives(server)
    assert server.requests == list(range(0, len(BODY), STEP))


def test_a_later_run_resumes_at_any_address(serve):
    with pytest.raises(UnavailableError, match=r"cut short.*0\.4 MB that arrived are kept"):
        fetch(serve(GOOD, cut=3 * STEP, ranges=False))
    server = serve(GOOD)
    assert arrives(server)
    assert server.requests == [3 * STEP]


def test_a_killed_run_is_resumed_from_the_longer_of_its_parts(serve):
    leave("a.tar.partial", BODY[:STEP])
    leave("a.tar.restart", BODY[: 2 * STEP])
    server = serve(GOOD)
    assert arrives(server)
    assert server.requests == [2 * STEP]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("part", [BODY[:STEP], OTHER[:STEP], OTHER, BODY + b"more"], ids=len)
def test_any_part_on_disk_ends_in_the_right_file(serve, part, ranges):
    leave("a.tar.partial", part)
    assert arrives(serve(GOOD, ranges=ranges))


def test_a_complete_part_is_not_fetched_again(serve):
    leave("a.tar.partial", BODY)
    server = serve(GOOD)
    assert arrives(server)
    assert server.requests == [len(BODY)]


@pytest.mark.parametrize(
    "faults", [{"files": PAGE}, {"files": PAGE, "ranges": False}, {"files": GOOD, "ranges": False, "cut": STEP}]
)
def test_a_bad_address_does_not_cost_the_part_on_disk(serve, faults):
    leave("a.tar.partial", BODY[: 5 * STEP])
    second = serve(GOOD)
    assert arrives(serve(**faults), second)
    assert second.requests == [5 * STEP]


def test_a_mirror_is_the_only_address(serve, monkeypatch):
    publisher = serve(GOOD)
    monkeypatch.setenv("EVOLAB_MIRROR", serve().url)
    with pytest.raises(UnavailableError, match="HTTP 404"):
        fetch(publisher)
    assert not publisher.requests


def test_without_a_network_it_gives_up_within_seconds(serve, down, monkeypatch):
    monkeypatch.setattr("evolab.data.named.download.PAUSE_SECONDS", PAUSE_SECONDS)
    began = time.monotonic()
    with pytest.raises(UnavailableError, match="no answer"):
        fetch(down)
    assert time.monotonic() - began < 3


def test_a_log_shows_progress(serve, monkeypatch, capsys):
    monkeypatch.setattr("evolab.data.named.partial_download.LOG_INTERVAL", -1)
    server = serve(GOOD)
    fetch(server)
    lines = capsys.readouterr().err.splitlines()
    assert (lines[0], lines[-1]) == (f"Downloading {server.url}/a.tar", "a.tar: 1 of 1 MB")
