import os
import time

import numpy as np
import pytest

import evolab
from evolab.folders import cache_folder, cache_home
from evolab.study.pruning import PARTS, entries, remove_unused
from evolab.study.store import Store
from evolab.study.trial import Trial
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
KEY = "0123456789abcdef" * 2


def put(*names):
    for path in (cache_home() / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("something")


def files():
    return {path.relative_to(cache_home()).as_posix() for path in cache_home().rglob("*") if path.is_file()}


def age_everything():
    for path in cache_home().rglob("*"):
        os.utime(path, (time.time() - 40 * 86400,) * 2)


def test_pruning_sees_every_kind_of_entry_and_none_of_the_users_files(cli, tiny_backbone):
    evolab.run(write_study(f"[learners.transfer]\nbackbone = '{tiny_backbone}'\nsize = 16"))
    put(f"checkpoints/{KEY}", f"features/{KEY}.sqlite", f"features/{KEY}.sqlite-journal", f"images/{KEY}/scratch/a")
    put(f"checkpoints/.{KEY}.partial", f"trials/.{KEY}.partial.npz", f"features/.{KEY}.partial.json")
    assert all(entries(part) for part in PARTS)
    mine = {"notes.txt", "images/cat.jpg", f"images/{KEY}.jpg", f"images/{'f' * 32}/cat.jpg", f"plots/{KEY}.png"}
    mine |= {f"checkpoints/{'f' * 32}/model.pt", f"trials/{KEY}-final.npz", f"features/{KEY}.npy"}
    put(*mine)
    before = files()
    status, printed = cli("cache")
    assert (status, files()) == (0, before)
    assert ["checkpoints", "2", "entries"] in [line.split()[:3] for line in printed.splitlines()]
    assert cli("cache", "--prune", "--days", "0")[0] == 0
    assert files() == mine


def test_pruning_goes_by_last_use(in_process):
    evolab.run(write_study())
    age_everything()
    evolab.run("s.toml", only="stump")
    assert remove_unused(30) > 0
    assert [len(entries(part)) for part in ("trials", "images")] == [3, 1]
    in_process.clear()
    evolab.run("s.toml", only="stump")
    assert not in_process


def test_a_database_that_was_only_read_is_kept_with_its_journal():
    database = {f"features/{KEY}.sqlite", f"features/{KEY}.sqlite-journal"}
    put(*database, f"features/{KEY}.json")
    age_everything()
    path = cache_home() / f"features/{KEY}.sqlite"
    os.utime(path, (time.time(), path.stat().st_mtime))
    remove_unused(30)
    assert files() == database


def test_a_cut_or_altered_entry_is_a_miss_and_never_a_wrong_result():
    store, random = Store(), np.random.default_rng(0)
    trial = Trial(random.random((900, 3), np.float32), (1, 2, 3), {"t": {"x": [1]}})
    store.put(KEY, trial)
    path = cache_folder("trials") / f"{KEY}.npz"
    whole = path.read_bytes()
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        assert store.get(KEY) is None
    for place in [*range(300), *range(len(whole) - 500, len(whole))]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        if found := store.get(KEY):
            np.testing.assert_array_equal(found.probabilities, trial.probabilities)
            assert (found.size, found.tables) == (trial.size, trial.tables)
