"""Named datasets: finding or downloading each, and reading it with its official split."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from evolab.data.named.catalogue import DOGS10_SYNSETS, NAMED
from evolab.data.named.unpacking import filling, unpack
from evolab.data.readers.arrays import array_listing
from evolab.data.readers.cub import cub_layout
from evolab.data.readers.file_trees.class_folders import class_folders, labelled_files
from evolab.data.readers.file_trees.levels import class_name
from evolab.data.readers.file_trees.tree import SHEET_SUFFIXES, Tree, folder_tree, is_picture
from evolab.data.readers.npz import npz_listing
from evolab.data.source import SPLITS, Listing, Source, stamp
from evolab.errors import InputError, UnavailableError
from evolab.folders import data_folder

FASHION_SAMPLE = Path(__file__).parent / "fashion_sample" / "fashion_sample.npz"
CIFAR10_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


def named_source(name: str) -> Source:
    """The source of a dataset in `NAMED`, which is downloaded and unpacked if it is missing."""
    entry = NAMED[name]
    if name == "fashion_sample":
        return Source(stamp([FASHION_SAMPLE]), partial(npz_listing, FASHION_SAMPLE), entry.family)
    path = data_folder().absolute() / entry.folder
    read: Callable[[Path], Listing]
    if name == "cifar10" and (packed := path.with_name("cifar10.npz")).is_file():
        path, files, read = packed, [str(packed)], partial(npz_listing, packed, classes=CIFAR10_CLASSES)
    else:
        if not _is_filled(path):
            _fetch(name, path)
        tree = folder_tree(path)
        files, read = list(map(tree.raw, tree.names)), partial(_read, name, path, tree)

    def complete_listing(scratch: Path) -> Listing:
        listing = read(scratch)
        if entry.rows not in (None, len(listing.names)):
            raise InputError(
                f"{path} holds {len(listing.names):,} images, not the {entry.rows:,} of {name}. "
                "Rename it, and give a reduced copy by its path."
            )
        return listing

    return Source(stamp(files, name), complete_listing, entry.family)


def refuse_namesake(name: str) -> None:
    """The public set must not win silently over the user's own data in a folder of the same name."""
    own = Path(name)
    if not own.is_dir() or (own / "results.json").is_file():
        return
    public = data_folder().absolute() / NAMED[name].folder
    if any(folder.exists() and folder.samefile(own) for folder in (public, *public.parents)):
        return
    data_suffixes = (*SHEET_SUFFIXES, ".parquet", ".npz")
    if any(is_picture(file) or file.lower().endswith(data_suffixes) for file in folder_tree(own).names):
        raise InputError(
            f"{name} is both a public dataset and a folder here. Write ./{name} for the folder. "
            "For the public set, rename the folder or run from another one."
        )


def _is_filled(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _fetch(name: str, folder: Path) -> None:
    from filelock import FileLock

    from evolab.data.named.download import download

    downloads = data_folder() / "downloads"
    try:
        downloads.mkdir(parents=True, exist_ok=True)
        lock = FileLock(downloads / "lock").acquire()
    except OSError:
        raise UnavailableError(f"{name} is not in {data_folder()}, which cannot be written. Set EVOLAB_DATA.") from None
    with lock:
        if _is_filled(folder):  # by the process that held the lock
            return
        files = [download(remote) for remote in NAMED[name].remotes]
        with filling(folder) as scratch:
            for file in files:
                if file.name.endswith((".tar", ".tgz", ".tar.gz")):
                    unpack(file, scratch, _dogs10_member if name == "dogs10" else partial(_member, folder.name))
                else:
                    with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as stream:
                        (scratch / file.name.removesuffix(".gz")).write_bytes(stream.read())


def _member(top: str, name: str) -> str:
    return name.removeprefix(f"{top}/")


def _dogs10_member(name: str) -> str | None:
    name = _member("Images", name)
    return name if name.startswith(DOGS10_SYNSETS) else None


def _read(name: str, folder: Path, tree: Tree, scratch: Path) -> Listing:
    try:
        match name:
            case "dogs10":
                return class_folders(tree)
            case "dogs120":
                return _stanford_dogs(folder, tree)
            case "birds200":
                return cub_layout(tree, folder, "")
            case "flowers102":
                return _flowers(folder, tree)
            case _:
                return _from_torchvision(name)
    except (OSError, RuntimeError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"{folder} is incomplete or damaged. Remove it, and {name} is fetched again.") from error


def _from_torchvision(name: str) -> Listing:
    from torchvision import datasets

    kind = {"mnist": "MNIST", "fashion_mnist": "FashionMNIST", "cifar10": "CIFAR10", "cifar100": "CIFAR100"}[name]
    parts = {split: getattr(datasets, kind)(data_folder(), train=split == "train") for split in ("train", "test")}
    arrays = [(split, np.asarray(part.data), part.targets) for split, part in parts.items()]
    return array_listing(arrays, () if name == "mnist" else parts["train"].classes)


def _stanford_dogs(folder: Path, tree: Tree) -> Listing:
    from scipy.io import loadmat

    rows = [
        (f"Images/{file}", split, class_name(file.partition("/")[0]))
        for split in ("train", "test")
        for file in loadmat(str(folder / f"{split}_list.mat"), squeeze_me=True)["file_list"]
    ]
    return labelled_files(tree, rows)


def _flowers(folder: Path, tree: Tree) -> Listing:
    from scipy.io import loadmat
    from torchvision.datasets import Flowers102

    labels = loadmat(str(folder / "imagelabels.mat"), squeeze_me=True)["labels"]
    numbers = loadmat(str(folder / "setid.mat"), squeeze_me=True)
    rows = [
        (f"jpg/image_{number:05d}.jpg", split, Flowers102.classes[labels[number - 1] - 1])
        for split, key in zip(SPLITS, ("trnid", "valid", "tstid"), strict=True)
        for number in numbers[key].tolist()
    ]
    return labelled_files(tree, rows)
