import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from evolab.data.decode import cache
from evolab.data.load import load

LOAD = "import sys; from evolab.data.load import load; print(load(sys.argv[1]).fingerprint)"


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_a_second_load_decodes_nothing_and_marks_the_entry_used(pets, monkeypatch):
    first = load(pets)
    os.utime(first.file.parent, (0, 0))
    monkeypatch.delattr(cache, "write_rows")
    assert load(pets).fingerprint == first.fingerprint
    assert first.file.parent.stat().st_mtime > 0


def test_one_changed_pixel_is_seen_despite_equal_size_and_time(write):
    root = write("a/0.bmp", "b/0.bmp")
    file, before = root / "a/0.bmp", load(root)
    status, content = file.stat(), bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = load(root)
    assert np.count_nonzero(after.images != before.images) == 1
    assert after.fingerprint != before.fingerprint


def test_the_fingerprint_follows_labels_and_not_location(pets, tmp_path):
    before = load(pets).fingerprint
    assert load(shutil.copytree(pets, tmp_path / "outer/moved")).fingerprint == before
    assert load(tmp_path / "outer").names[0] == "moved/cat/0.png"
    (pets / "cat/2.png").rename(pets / "dog/2.png")
    assert load(pets).fingerprint != before


@pytest.mark.parametrize("name", ["images.npy", "rows.npz"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-40], lambda b: b[:200] + b"junk" + b[204:], None])
def test_a_damaged_entry_is_recomputed(pets, name, damage):
    first = load(pets)
    images, fingerprint, file = np.array(first.images), first.fingerprint, first.file.with_name(name)
    del first
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert np.array_equal(load(pets).images, images)
    assert load(pets).fingerprint == fingerprint


def test_processes_share_one_entry(write):
    root = write(*(f"{n % 2}/{n}.png" for n in range(200)))
    outputs = {process.communicate()[0].strip() for process in [python(LOAD, root) for _ in range(3)]}
    data = load(root)
    assert outputs == {data.fingerprint}
    assert len(list(data.file.parent.parent.iterdir())) == 1


@pytest.mark.skipif(os.name == "nt", reason="needs resource limits")
def test_a_full_disk_gives_a_message_and_leaves_nothing_wrong(pets, picture):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)); "
    output = python("import sys; sys.dont_write_bytecode = True; " + limit + LOAD, pets).communicate()[0]
    assert "InputError: The disk is full" in output
    assert np.array_equal(load(pets).images, [picture(seed) for seed in range(6)])


def test_a_cached_load_and_audit_import_nothing_heavy(pets):
    code = (
        "import sys; from evolab.data.load import load; from evolab.data.audit.findings import audit; "
        "audit(load(sys.argv[1])); audit(load('fashion_sample')); "
        "print({'torch', 'pandas', 'pyarrow', 'scipy', 'requests'} & set(sys.modules))"
    )
    assert [python(code, pets).communicate()[0].strip() for _ in range(2)] == ["{'scipy'}", "set()"]
