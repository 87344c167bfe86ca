"""Which reader a file or folder needs."""

from functools import partial
from pathlib import Path

from evolab.data.readers.arrays import npz_listing
from evolab.data.readers.columns import Columns
from evolab.data.readers.files import SHEET_SUFFIXES, Tree, folder_tree, is_picture, zip_tree
from evolab.data.readers.layouts import CUB_LISTS, SYNSET, all_files, class_folders, cub_layout, folder_places
from evolab.data.readers.parquet import parquet_listing
from evolab.data.readers.sheets import sheet_source
from evolab.data.source import Listing, Source, split_named, stamp
from evolab.errors import InputError


def path_source(path: Path, columns: Columns) -> Source:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _folder_source(path, columns)
    if not path.is_file():
        raise InputError(f"{path.name} is not a regular file or folder.")
    if suffix in (*SHEET_SUFFIXES, ".txt"):
        return sheet_source(path, columns)
    if suffix == ".parquet":
        return _parquet_source([path], columns)
    columns.refuse(path.name)
    if suffix == ".npz":
        return Source(stamp([path]), partial(npz_listing, path, labels_needed=columns.labelled))
    if suffix == ".zip":
        return Source(stamp([path]), lambda _: _pictures(path.name, zip_tree(path), columns))
    if not columns.labelled:
        return Source(stamp([path]), lambda _: all_files(Tree([path.name], lambda _: path)))
    raise InputError(
        f"Cannot read {path.name} as a dataset. Give a folder of class folders, or a .zip, .csv, .tsv, .xlsx, "
        ".parquet or .npz file."
    )


def _folder_source(root: Path, columns: Columns) -> Source:
    tree = folder_tree(root)
    has_pictures = any(map(is_picture, tree.names))
    if not has_pictures and (shards := [root / name for name in tree.names if name.lower().endswith(".parquet")]):
        return _parquet_source(shards, columns, root)
    files = map(tree.raw, tree.names)
    prefix = next((name.removesuffix(CUB_LISTS[1]) for name in tree.names if name.endswith(CUB_LISTS[1])), "")
    if columns.labelled and all(prefix + name in tree.names for name in CUB_LISTS):
        columns.refuse(root.name)
        return Source(stamp(files, root), lambda _: cub_layout(tree, root, prefix), "cub")
    sheets = [name for name in tree.names if name.lower().endswith(SHEET_SUFFIXES)]
    if len(sheets) == 1 and (not has_pictures or columns.named or (columns.labelled and _class_count(tree) < 2)):
        return sheet_source(root / sheets[0], columns)
    columns.refuse(root.name)
    is_stanford = any(SYNSET.match(part) for name in tree.names[:100] for part in name.split("/")[:-1])
    family = "stanford_dogs" if is_stanford else None
    return Source(stamp(files, root), lambda _: _pictures(root.name, tree, columns), family)


def _parquet_source(files: list[Path], columns: Columns, root: Path | None = None) -> Source:
    return Source(stamp(files, columns, root), lambda _: parquet_listing(files, root or files[0].parent, columns))


def _class_count(tree: Tree) -> int:
    places = folder_places(tree)
    filled = {name.rpartition("/")[0] for name in tree.names if is_picture(name)} or places
    # Flat train/ and test/ folders are not two classes.
    labels = {place[1] for folder in filled if (place := places[folder])}
    return 0 if len(labels) > 1 and all(map(split_named, labels)) else len(labels)


def _pictures(name: str, tree: Tree, columns: Columns) -> Listing:
    if not columns.labelled:
        return all_files(tree)
    if _class_count(tree) == 0:
        raise InputError(
            f"{name} holds no class folders with images. Put each class in a folder of its own, "
            "or give a sheet of paths and labels (not inside a zip)."
        )
    return class_folders(tree)
