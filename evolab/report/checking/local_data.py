"""A report's data, where this machine has it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from evolab.data.dataset import Dataset
from evolab.data.named.catalogue import NAMED
from evolab.errors import UnavailableError
from evolab.folders import cache_home, data_folder
from evolab.study.definition.study_file import StudyFile
from evolab.study.inputs import load_dataset


@contextmanager
def local_dataset(file: StudyFile) -> Iterator[Dataset]:
    """Nothing is downloaded, and nothing stays in the cache. Raises `UnavailableError` if the data is not here."""
    name = file.study.data.name
    if name not in NAMED and not any(path.exists() for path in (Path(file.locate(name)), data_folder() / name)):
        raise UnavailableError(name)
    with TemporaryDirectory() as scratch:
        for part in ("images", "audits"):  # borrow whatever is already decoded or audited
            Path(scratch, part).mkdir()
            for entry in cache_home().glob(f"{part}/*"):
                Path(scratch, part, entry.name).symlink_to(entry)
        before = {name: os.environ.get(name, "") for name in ("EVOLAB_CACHE", "EVOLAB_OFFLINE")}
        os.environ.update(EVOLAB_CACHE=scratch, EVOLAB_OFFLINE="1")
        try:
            yield load_dataset(file)
        finally:
            os.environ.update(before)
