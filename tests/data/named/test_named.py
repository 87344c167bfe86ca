import gzip
import hashlib
import io
import pickle
import struct
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import savemat

from evolab.data.load import load
from evolab.data.named.catalogue import NAMED
from evolab.errors import InputError, UnavailableError
from evolab.folders import data_folder

BREEDS = ("n02085620-Chihuahua", "n02110806-basenji", "n02088364-beagle")


@pytest.fixture
def mirror(serve, monkeypatch):
    """A server as EVOLAB_MIRROR; `offer` makes it serve small stand-ins for a named set's files."""
    server = serve()

    def offer(name, *contents, rows=None):
        pairs = list(zip(NAMED[name].remotes, contents, strict=True))
        server.files.update({remote.file: content for remote, content in pairs})
        remotes = [replace(remote, checksum=f"md5:{hashlib.md5(content).hexdigest()}") for remote, content in pairs]
        monkeypatch.setitem(NAMED, name, replace(NAMED[name], remotes=tuple(remotes), rows=rows))

    server.offer = offer
    monkeypatch.setenv("EVOLAB_MIRROR", server.url)
    return server


def tar(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def mat(**arrays):
    savemat(file := io.BytesIO(), arrays)
    return file.getvalue()


@pytest.fixture
def jpeg(picture):
    picture(0).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@pytest.fixture
def dogs(jpeg):
    return tar({f"Images/{breed}/{number}.jpg": jpeg for breed in BREEDS for number in range(2)})


def test_fashion_sample_is_in_the_package():
    data = load("fashion_sample")
    assert (data.images.shape, data.split, data.family) == ((2000, 28, 28, 1), None, "fashion_mnist")
    assert (np.bincount(data.labels).tolist(), data.classes[9]) == ([200] * 10, "Ankle boot")


def test_dogs10_is_cut_from_the_download_once(mirror, dogs):
    mirror.offer("dogs10", dogs)
    assert load("dogs10").classes == load("dogs10", 8).classes == ("Chihuahua", "basenji")
    assert len(mirror.requests) == 1


def test_a_cut_download_is_unavailable_and_the_next_succeeds(mirror, dogs):
    mirror.offer("dogs10", dogs)
    mirror.cut = len(dogs) // 2
    mirror.ranges = False
    with pytest.raises(UnavailableError, match="cut short"):
        load("dogs10")
    mirror.cut = None
    assert len(load("dogs10").names) == 4


def test_a_wrong_checksum_is_not_mere_unavailability(mirror, dogs):
    mirror.files[NAMED["dogs10"].remotes[0].file] = dogs
    with pytest.raises(InputError, match="wrong checksum") as caught:
        load("dogs10")
    assert not isinstance(caught.value, UnavailableError)
    assert not (data_folder() / "dogs10").exists()


def test_missing_on_the_server_or_offline_is_unavailable(mirror, monkeypatch):
    with pytest.raises(UnavailableError, match="HTTP 404"):
        load("dogs10")
    monkeypatch.setenv("EVOLAB_OFFLINE", "1")
    with pytest.raises(UnavailableError, match="EVOLAB_OFFLINE"):
        load("dogs10")
    assert len(mirror.requests) == 1


def test_a_tar_member_cannot_leave_its_folder(mirror):
    mirror.offer("birds200", tar({"CUB_200_2011/../escaped": b"x"}))
    with pytest.raises(InputError, match="leads outside"):
        load("birds200")
    assert [path.name for path in data_folder().iterdir()] == ["downloads"]


def test_dogs120_follows_the_official_lists(mirror, dogs):
    files = [np.array([[f"{breed}/{number}.jpg"] for breed in BREEDS], object) for number in (1, 0)]
    lists = tar({"train_list.mat": mat(file_list=files[0]), "test_list.mat": mat(file_list=files[1])})
    mirror.offer("dogs120", lists, dogs, rows=6)
    data = load("dogs120")
    assert data.classes == ("Chihuahua", "basenji", "beagle")
    assert [name.endswith("0.jpg") for name in data.names] == (data.split == "test").tolist()


def test_a_reduced_copy_loads_under_its_own_name_only(mirror, jpeg):
    members = {"images/001.Auk/a.jpg": jpeg, "images/002.Tern/b.jpg": jpeg, "train_test_split.txt": b"1 0\n2 1\n"}
    members["images.txt"] = b"1 001.Auk/a.jpg\n2 002.Tern/b.jpg\n"
    mirror.offer("birds200", tar({f"CUB_200_2011/{name}": content for name, content in members.items()}), rows=11_788)
    with pytest.raises(InputError, match="2 images, not the 11,788"):
        load("birds200")
    (data_folder() / "CUB_200_2011").rename(data_folder() / "few")
    data = load("few")
    assert (data.name, data.family, data.classes) == ("few", "cub", ("Auk", "Tern"))
    assert (data.split.tolist(), data.labels.tolist()) == (["train", "test"], [1, 0])


def test_flowers102(mirror, jpeg):
    photos = tar({f"jpg/image_{number:05d}.jpg": jpeg for number in range(1, 7)})
    mirror.offer("flowers102", mat(labels=[1, 102] * 3), mat(trnid=[5, 6], valid=[1, 2], tstid=[3, 4]), photos, rows=6)
    data = load("flowers102")
    row = data.names.index("jpg/image_00001.jpg")
    assert (data.split[row], data.classes[data.labels[row]]) == ("validation", "pink primrose")


def test_mnist_has_its_digits_as_classes(mirror):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 28, 28), dtype=np.uint8)
    images, labels = struct.pack(">4i", 2051, 2, 28, 28) + pixels.tobytes(), struct.pack(">2i2b", 2049, 2, 7, 3)
    mirror.offer("mnist", *map(gzip.compress, (images, labels) * 2), rows=4)
    data = load("mnist")
    assert (data.classes, data.labels.tolist()) == (("3", "7"), [1, 0, 1, 0])
    assert np.array_equal(data.images[data.split == "test", ..., 0], pixels)


def test_cifar100_is_checked_before_it_is_unpickled(mirror, monkeypatch):
    from torchvision.datasets import CIFAR100

    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 32, 32), dtype=np.uint8)
    batch = pickle.dumps({"data": pixels.reshape(2, -1), "fine_labels": [1, 0]})
    members = {"train": batch, "test": batch, "meta": pickle.dumps({"fine_label_names": ["apple", "bee"]})}
    mirror.offer("cifar100", tar({f"cifar-100-python/{name}": content for name, content in members.items()}), rows=4)
    with pytest.raises(InputError, match="damaged"):
        load("cifar100")
    md5 = {name: hashlib.md5(content).hexdigest() for name, content in members.items()}
    monkeypatch.setattr(CIFAR100, "train_list", [["train", md5["train"]]])
    monkeypatch.setattr(CIFAR100, "test_list", [["test", md5["test"]]])
    monkeypatch.setitem(CIFAR100.meta, "md5", md5["meta"])
    data = load("cifar100")
    assert data.classes == ("apple", "bee")
    assert np.array_equal(data.images[:2], pixels.transpose(0, 2, 3, 1))


def test_addresses_and_checksums_are_those_of_torchvision():
    from torchvision import datasets

    def listed(name):
        return {(remote.urls[0], remote.checksum.removeprefix("md5:")) for remote in NAMED[name].remotes}

    for name, kind in (("mnist", datasets.MNIST), ("fashion_mnist", datasets.FashionMNIST)):
        assert listed(name) == {(kind.mirrors[0] + file, md5) for file, md5 in kind.resources}
    for name, kind in (("cifar10", datasets.CIFAR10), ("cifar100", datasets.CIFAR100)):
        assert (listed(name), NAMED[name].folder) == ({(kind.url, kind.tgz_md5)}, kind.base_folder)
    flowers = datasets.Flowers102
    assert listed("flowers102") == {(flowers._download_url_prefix + f, md5) for f, md5 in flowers._file_dict.values()}


def test_stanford_dogs_has_the_internet_archive_as_its_second_address():
    home = "http://vision.stanford.edu/aditya86/ImageNetDogs"
    lists, images = NAMED["dogs120"].remotes
    assert lists.urls == (f"{home}/lists.tar", f"https://web.archive.org/web/20241221112710id_/{home}/lists.tar")
    assert images.urls == (f"{home}/images.tar", f"https://web.archive.org/web/20250724000413id_/{home}/images.tar")
    assert NAMED["dogs10"].remotes == (images,)


@pytest.mark.parametrize("data_is_here", [False, True])
def test_an_own_folder_with_a_public_name_does_not_lose_silently(write, tmp_path, monkeypatch, data_is_here):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVOLAB_DATA", "." if data_is_here else "data")
    own = write("a/0.png", "b/1.png", root="fashion_sample")
    with pytest.raises(InputError, match=r"Write \./fashion_sample"):
        load("fashion_sample")
    assert load("./fashion_sample").classes == ("a", "b")
    own.rename("mine")
    assert len(load("fashion_sample").classes) == 10


def test_the_public_sets_own_folder_is_no_namesake(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVOLAB_DATA", ".")
    write("a/0.png", "b/1.png", root="dogs10")
    assert load("dogs10").family == "stanford_dogs"
