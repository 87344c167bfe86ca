"""Which reader a file or folder needs."""

import re
from functools import partial
from itertools import islice
from pathlib import Path

from evolab.data.readers.cub import cub_layout, cub_prefix
from evolab.data.readers.file_trees.archives import TAR_SUFFIXES, tar_tree, zip_tree
from evolab.data.readers.file_trees.exclusion import Exclusion
from evolab.data.readers.file_trees.levels import SYNSET
from evolab.data.readers.file_trees.tree import SHEET_SUFFIXES, Tree, folder_of, folder_tree, is_picture, stem_of
from evolab.data.readers.folder_sheets import LIST_SUFFIXES, sheet_names
from evolab.data.readers.npz import npz_listing
from evolab.data.readers.parquet import parquet_listing
from evolab.data.readers.picture_folders import all_files, picture_listing
from evolab.data.readers.sheets import sheet_source, split_sheets_source
from evolab.data.readers.tables.columns import Columns
from evolab.data.readers.webdataset import is_webdataset, webdataset_listing
from evolab.data.source import Listing, Source, split_named, stamp
from evolab.errors import InputError

FEW_PICTURES = 4  # a plot or a logo beside a table does not make the folder one of pictures


def path_source(path: Path, columns: Columns, exclusion: Exclusion) -> Source:
    """The source of a file or folder, by the reader that suits it."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return _folder_source(path, columns, exclusion)
    if not path.is_file():
        raise InputError(f"{path.name} is not a regular file or folder.")
    if suffix in (*SHEET_SUFFIXES, *LIST_SUFFIXES):
        return sheet_source(path, columns, exclusion)
    if suffix == ".parquet":
        return _parquet_source([path], columns)
    if suffix == ".zip":
        return Source(
            stamp([path], columns),
            lambda scratch: picture_listing(path.name, exclusion.tree(zip_tree(path)), columns, scratch),
        )
    if path.name.lower().endswith(TAR_SUFFIXES):
        return _tar_source(path.name, {"": path}, columns, exclusion)
    columns.refuse(path.name)
    if suffix == ".npz":
        return Source(stamp([path]), partial(npz_listing, path, labels_needed=columns.labelled))
    if not columns.labelled:
        return Source(stamp([path]), lambda _: all_files(Tree([path.name], lambda _: path)))
    raise InputError(
        f"Cannot read {path.name} as a dataset. Give a folder of class folders, or a .zip, .tar, .csv, .tsv, .xlsx, "
        ".json, .parquet or .npz file."
    )


def _folder_source(root: Path, columns: Columns, exclusion: Exclusion) -> Source:
    tree = exclusion.tree(folder_tree(root))
    if source := _source_without_pictures(root, tree, columns, exclusion):
        return source
    files = map(tree.raw, tree.names)
    prefix = cub_prefix(tree)
    if columns.labelled and prefix is not None:
        columns.refuse(root.name)
        return Source(stamp(files, root), lambda _: cub_layout(tree, root, prefix), "cub")
    is_stanford = any(SYNSET.match(part) for name in tree.names[:100] for part in name.split("/")[:-1])
    family = "stanford_dogs" if is_stanford else None
    return Source(stamp(files, root, columns), partial(picture_listing, root.name, tree, columns), family)


def _source_without_pictures(root: Path, tree: Tree, columns: Columns, exclusion: Exclusion) -> Source | None:
    """The Parquet files, tar files or sheets of a folder that holds its data in those."""
    pictures = list(islice(filter(is_picture, tree.names), FEW_PICTURES))
    if pictures and (len(pictures) == FEW_PICTURES or not columns.labelled or len({*map(folder_of, pictures)}) > 1):
        return None
    if shards := [root / name for name in tree.names if name.lower().endswith(".parquet")]:
        return _parquet_source(shards, columns, root)
    if archives := [name for name in tree.names if name.lower().endswith(TAR_SUFFIXES)]:
        folders = {re.sub(r"(?i)\.(tar(\.\w+)?|tgz)$", "/", name): root / name for name in archives}
        return _tar_source(root.name, folders, columns, exclusion)
    sheets = sheet_names(tree, SHEET_SUFFIXES)
    if len(sheets) == 1:
        return sheet_source(root / sheets[0], columns, exclusion)
    by_split = {split_named(stem_of(name)) or "": root / name for name in sheets}
    if "train" in by_split and "" not in by_split and len(by_split) == len(sheets):
        return split_sheets_source(by_split, columns, exclusion)
    return None


def _parquet_source(files: list[Path], columns: Columns, root: Path | None = None) -> Source:
    return Source(stamp(files, columns, root), lambda _: parquet_listing(files, root or files[0].parent, columns))


def _tar_source(name: str, archives: dict[str, Path], columns: Columns, exclusion: Exclusion) -> Source:
    def listing(scratch: Path) -> Listing:
        tree = exclusion.tree(tar_tree(archives, scratch))
        if not is_webdataset(tree, list(archives.values())):
            return picture_listing(name, tree, columns, scratch)
        columns.refuse(name)
        if columns.labelled:
            return webdataset_listing(tree)
        return all_files(Tree(list(filter(is_picture, tree.names)), tree.raw))

    return Source(stamp(archives.values(), list(archives), columns), listing)
