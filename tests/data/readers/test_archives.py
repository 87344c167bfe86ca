import io
import shutil
import tarfile
import zipfile

import pytest

from evolab.data.dataset import Form
from evolab.data.load import load, load_unlabelled
from evolab.data.readers.file_trees import archives
from evolab.errors import InputError


def pack(file, members):
    with tarfile.open(file, "w:gz" if file.suffix == ".gz" else "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_equals_its_folder(pets, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "pets", kind, tmp_path, "photos")
    assert load(archive).fingerprint == load(pets).fingerprint
    assert load(archive).skipped == ()


@pytest.mark.parametrize("name", ["../up.png", "/abs.png", "C:\\x.png", "a\\..\\..\\b.png"])
def test_archive_paths_that_lead_outside_are_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr(name, b"")
    with pytest.raises(InputError, match="leads outside"):
        load(tmp_path / "bad.zip")


@pytest.mark.parametrize("suffix", ["zip", "npz", "xlsx"])
def test_archives_that_expand_too_far_are_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(archives, "FREE_EXPANSION_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / f"bomb.{suffix}", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/0.png", bytes(2_000_000))
    with pytest.raises(InputError, match="expands to 2,000,000 bytes"):
        load(tmp_path / f"bomb.{suffix}")


def test_tar_files_have_the_same_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "FREE_EXPANSION_BYTES", 1000)
    with pytest.raises(InputError, match="leads outside"):
        load(pack(tmp_path / "up.tar", {"../up.png": b""}))
    large = pack(tmp_path / "large.tar.gz", {"a/0.png": bytes(2_000_000)})
    with pytest.raises(InputError, match="expands to more than 200 times"):
        load(large)
    large.write_bytes(b"junk")
    with pytest.raises(InputError, match="not a tar file"):
        load(large)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_sheet_in_an_archive_is_read(write, tmp_path, kind):
    root = write("img/0.png", "img/1.png")
    (root / "labels.csv").write_text("path,label\nimg/0.png,b\nimg/1.png,a\n")
    data = load(shutil.make_archive(tmp_path / "set", kind, root))
    assert (data.names, data.classes) == (("img/1.png", "img/0.png"), ("a", "b"))


def test_webdataset_shards(pets, tmp_path):
    photo = (pets / "cat/0.png").read_bytes()
    (root := tmp_path / "shards").mkdir()
    pack(root / "x-train-000000.tar", {"a.png": photo, "a.cls": b"1", "b.png": photo, "b.cls": b"0\n"})
    pack(root / "x-val-000000.tar", {"a.png": photo, "a.cls": b"0", "c.png": photo})
    data = load(root)
    assert (data.labels.tolist(), data.split.tolist()) == ([0, 1, 0], ["train", "train", "validation"])
    assert [item.name for item in data.skipped] == ["x-val-000000/c.png"]
    assert len(load_unlabelled(root, Form((8, 8, 3))).names) == 4
    for shard in root.iterdir():
        pack(shard, {"a.png": photo})
    with pytest.raises(InputError, match="WebDataset"):
        load(root)
