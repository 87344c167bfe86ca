"""The model file: a zip of JSON, safetensors, skops and XGBoost's own format. Loading runs no code from it."""

import json
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from evolab.data.dataset import FULL_RANGE, HASH, Form, PixelRange
from evolab.data.rows import Samples
from evolab.errors import InputError, is_out_of_memory
from evolab.folders import replacing
from evolab.learners.base import Learner
from evolab.models import format_1
from evolab.models.codec import Decoder, Encoder
from evolab.models.libraries import changed_versions, version_advice
from evolab.models.training_record import TrainingRecord

FORMAT = 2
MANIFEST, TRAINED = "model.json", "trained.bin"
MAX_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Saved:
    """What a model file holds: the learner, and what is known of its training data."""

    model: Learner
    form: Form
    trained: TrainingRecord | None

    def probabilities(self, samples: Samples) -> np.ndarray:
        """For samples that were read in `form`, so that a table's columns are already matched by name."""
        if hasattr(self.model, "feature_names_in_"):
            del self.model.feature_names_in_
        return self.model.predict_proba(samples)


def save_model(
    model: Learner,
    path: str | Path,
    columns: Sequence[str] = (),
    pixel_range: PixelRange | None = None,
    trained_on: Any = None,
) -> None:
    """Write a fitted learner to one file, with its preprocessing, class names and any pretrained weights.

    Parameters:
        model: The fitted learner.
        path: The file to write. An existing file is replaced only once the new one is complete.
        columns (default ()): The `columns` of a feature table, so that `evolab predict` can match them by name.
        pixel_range (default None): The `pixel_range` of data with more than 8 bits, so that `evolab predict` scales new
            files alike.
        trained_on (default None): The samples that `fit` was given. The file keeps a short hash of each, so that
            `evolab evaluate` can leave them out of its scores.
    """
    if not isinstance(model, Learner):
        raise InputError(f"Only evolab's learners can be saved, not a {type(model).__name__}.")
    check_is_fitted(model)
    names = tuple(str(name) for name in columns or getattr(model, "feature_names_in_", ()))
    trained = None if trained_on is None else TrainingRecord.of_samples(model._checked(trained_on, reset=False))
    write_saved(Saved(model, Form(tuple(model.sample_shape_), names, pixel_range), trained), Path(path))


def write_saved(saved: Saved, path: Path) -> None:
    """The inverse of `read_saved`."""
    encoder, form = Encoder(), saved.form
    model = encoder.encode(saved.model)
    manifest = {"format": FORMAT, "columns": form.columns, "model": model, "libraries": encoder.libraries}
    if form.pixel_range is not None:
        manifest["pixel_range"] = list(map(int, form.pixel_range))
    parts = encoder.parts()
    if saved.trained:
        manifest["grouping"], parts[TRAINED] = saved.trained.grouping, saved.trained.hashes.tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in {MANIFEST: json.dumps(manifest).encode(), **parts}.items():
            # Weights do not compress.
            method = zipfile.ZIP_STORED if name.endswith(".safetensors") else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)


def load_model(path: str | Path, trust: Sequence[str] = ()) -> Learner:
    """Read the fitted learner in a model file. No code from the file is run.

    Parameters:
        path: A file that `save_model` or `evolab fit` wrote.
        trust (default ()): The names of the classes from outside evolab and scikit-learn that may be imported. If one
            is missing, the error lists it.

    Raises:
        InputError: The file is missing or damaged, or needs an untrusted class or another version of a library.
    """
    return read_saved(Path(path), trust).model


def read_saved(path: Path, trust: Sequence[str] = ()) -> Saved:
    """As `load_model`, but with all that the file holds."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    changed: dict[str, str] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _manifest(archive, path)
            changed = changed_versions(manifest["libraries"])
            model = Decoder(archive.read, trust).decode(manifest["model"])
            trained = None
            if "grouping" in manifest:
                trained = TrainingRecord(np.frombuffer(archive.read(TRAINED), HASH), dict(manifest["grouping"]))
        if changed:
            _try_out(model)
        form = Form(tuple(model.sample_shape_), tuple(manifest["columns"]), _pixel_range(manifest))
        return Saved(model, form, trained)
    except Exception as error:
        if is_out_of_memory(error):
            raise InputError(f"There is not enough memory to load {path}. Close other programs.") from error
        if isinstance(error, InputError | PermissionError):
            raise
        # A part whose bytes were altered fails the zip's checksum, whichever version reads it.
        if changed and not isinstance(error, zipfile.BadZipFile | zlib.error):
            raise InputError(f"{path} {version_advice(changed)}") from error
        if isinstance(error, ImportError):
            raise InputError(f"{path} needs code that cannot be imported here ({error}).") from error
        raise InputError(f"{path} is damaged, or is not an evolab model ({error}).") from error


def _manifest(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than {MAX_BYTES >> 30} GiB, the limit for a model.")
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format"] > FORMAT:
        raise InputError(f"{path} has format {manifest['format']}; this evolab reads up to {FORMAT}. Upgrade evolab.")
    return format_1.upgraded(manifest, archive.read) if manifest["format"] == 1 else manifest


def _pixel_range(manifest: dict[str, Any]) -> PixelRange | None:
    if "pixel_range" not in manifest:
        return FULL_RANGE if manifest["format"] == 1 else None  # format 1 knew no other range
    black, white = map(int, manifest["pixel_range"])
    if black >= white:
        raise ValueError("its pixel range is empty")
    return black, white


def _try_out(model: Learner) -> None:
    """An object from another version of its library may load, and only fail once it has to predict."""
    with warnings.catch_warnings(action="ignore"):
        model.predict_proba(np.zeros((1, *model.sample_shape_), np.uint8))
