"""The content-addressed store of trials."""

import json
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from evolab.folders import cache_folder, checkpoint_path, replacing
from evolab.study.trial import Trial

MEMBERS = "members/"  # starts the names of those arrays in an entry


class Store:
    """One .npz file a trial. Its zip checksums make a damaged entry a miss."""

    def __init__(self) -> None:
        self.folder = cache_folder("trials")

    def get(self, key: str) -> Trial | None:
        """The trial under `key`, or None if it is absent or damaged."""
        try:
            with self._path(key).open("rb") as file, np.load(file) as entry:
                if entry.zip.testzip():
                    return None
                arrays = dict(entry)
            facts = json.loads(arrays.pop("facts").tobytes())
            facts["members"] = {n.removeprefix(MEMBERS): arrays.pop(n) for n in list(arrays) if n.startswith(MEMBERS)}
            trial = Trial(arrays.pop("probabilities"), tuple(facts.pop("size")), activations=arrays, **facts)
        except MemoryError:
            raise
        except Exception:  # damage shows as any of a dozen errors, and all have the same remedy
            return None
        with suppress(OSError):  # a read-only cache still serves
            os.utime(self._path(key))  # pruning goes by last use
        return trial

    def put(self, key: str, trial: Trial) -> None:
        """Store a trial, and delete the checkpoint that it no longer needs."""
        facts = {
            name: value
            for name, value in vars(trial).items()
            if name not in ("probabilities", "activations", "members")
        }
        encoded = np.frombuffer(json.dumps(facts, default=lambda value: value.tolist()).encode(), np.uint8)
        arrays = trial.activations | {MEMBERS + name: array for name, array in trial.members.items()}
        with replacing(self._path(key)) as scratch:
            np.savez(scratch, allow_pickle=False, probabilities=trial.probabilities, facts=encoded, **arrays)
        checkpoint_path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.npz"
