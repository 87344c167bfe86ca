"""The model file: a zip of JSON, safetensors, skops and XGBoost's own format. Loading runs no code from it."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sklearn.utils.validation import check_is_fitted

from evolab.errors import InputError
from evolab.folders import replacing
from evolab.learners.base import Learner
from evolab.models.codec import Decoder, Encoder

FORMAT = 1
MANIFEST = "model.json"
MAX_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Saved:
    model: Learner
    columns: tuple[str, ...]  # the features of a table, by name


def save_model(model: Learner, path: str | Path, columns: Sequence[str] = ()) -> None:
    """Write a fitted learner, with its preprocessing, class names and any pretrained weights."""
    if not isinstance(model, Learner):
        raise InputError(f"Only evolab's learners can be saved, not a {type(model).__name__}.")
    check_is_fitted(model)
    names = [str(name) for name in columns or getattr(model, "feature_names_in_", ())]
    encoder = Encoder()
    manifest = {"format": FORMAT, "columns": names, "model": encoder.encode(model)}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(Path(path)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in {MANIFEST: json.dumps(manifest).encode(), **encoder.parts()}.items():
            # Weights do not compress, and trees shrink tenfold.
            method = zipfile.ZIP_STORED if name.endswith(".safetensors") else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)


def load_model(path: str | Path, trust: Sequence[str] = ()) -> Learner:
    """The fitted classifier. A class from outside evolab and scikit-learn is imported only if `trust` names it."""
    return read_saved(Path(path), trust).model


def read_saved(path: Path, trust: Sequence[str] = ()) -> Saved:
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_BYTES >> 30} GiB, the limit for a model.")
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise InputError(f"{path} has format {manifest['format']}; this evolab reads {FORMAT}. Upgrade evolab.")
            return Saved(Decoder(archive.read, trust).decode(manifest["model"]), tuple(manifest["columns"]))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not an evolab model ({error}).") from error
