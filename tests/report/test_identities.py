import io

import numpy as np

import evolab
from evolab.report.identities import Identities
from evolab.report.record import IDENTITIES, read_evidence
from tests.small import write_study


def test_names_of_any_length_and_alphabet_come_back():
    names = ("a.png", "chien/très grand 犬.jpg", "")
    found = Identities.from_arrays(Identities(names, np.arange(3, dtype=np.uint32)).arrays())
    assert (found.names, found.hashes.tolist()) == (names, [0, 1, 2])


def test_70_000_numbered_rows_take_little_more_than_their_hashes():
    hashes = np.random.default_rng(0).integers(2**32, size=70_000, dtype=np.uint32)
    stored = io.BytesIO()
    np.savez_compressed(stored, **Identities(tuple(f"train/{row}" for row in range(70_000)), hashes).arrays())
    assert stored.tell() < 290_000


def test_the_file_follows_from_the_data_alone(project, in_process):
    old, new = (evolab.run(write_study(), out=f"seed{seed}", seed=seed).folder for seed in (1, 2))
    assert (old / IDENTITIES).read_bytes() == (new / IDENTITIES).read_bytes()
    assert read_evidence(new).identities.names == evolab.load("data.npz").names
