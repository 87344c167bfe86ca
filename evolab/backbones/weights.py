"""Finding a backbone's weights and config: on disk, in the Hugging Face cache, or by download."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evolab.errors import InputError, UnavailableError, is_out_of_memory

HUB_PREFIX = "hf-hub:"
FILE_NAMES = ("model.safetensors", "pytorch_model.bin")
SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
SECONDS_TO_ANSWER = 5


@dataclass(frozen=True)
class WeightsFile:
    """A file of pretrained weights, with what timm needs in order to build their network."""

    weights: Path
    architecture: str
    arguments: dict[str, Any]  # for timm.create_model
    pretrained: dict[str, Any]  # timm's pretrained_cfg, which holds the preprocessing
    published: bool  # timm lists these weights, and may have to rename them as it loads them


def local_files(name: str) -> list[Path]:
    """The weights, then any config.json beside them, where `name` is a path; nothing for a hub name."""
    path = Path(name).expanduser().absolute()
    if name.startswith(HUB_PREFIX):
        return []
    found = next((file for file in (path, *(path / file for file in FILE_NAMES)) if file.is_file()), None)
    if found:
        return [file for file in (found, found.with_name("config.json")) if file.is_file()]
    if path.suffix in SUFFIXES or Path(name).name != name:
        raise UnavailableError(f"Backbone {name!r} is neither a weights file nor a folder with {FILE_NAMES[0]}.")
    return []


def locate_weights(name: str) -> WeightsFile:
    """The weights that a timm name, a hub name or a path stands for. They are downloaded if need be."""
    if name.startswith(HUB_PREFIX):
        repository = name.removeprefix(HUB_PREFIX)
        config = _from_hub(name, repository, "config.json")
        return _configured(_from_hub(name, repository, FILE_NAMES[0]), config)
    files = local_files(name)
    listed = _listed(files[0].stem if files else name)
    if listed and files:
        return WeightsFile(files[0], listed["architecture"], {}, listed, published=False)
    if len(files) == 2:
        return _configured(*files)
    if files:
        raise InputError(
            f"The architecture of {name!r} is not known. Put timm's config.json beside the weights, or name the "
            "file after the model, as in resnet18.a1_in1k.safetensors."
        )
    if not listed:
        raise _unknown(name)
    if not listed.get("hf_hub_id"):
        raise UnavailableError(f"timm has no weights for {name!r} on the hub. Give the path of a weights file.")
    weights = _from_hub(name, listed["hf_hub_id"], listed.get("hf_hub_filename") or FILE_NAMES[0])
    return WeightsFile(weights, listed["architecture"], {}, listed, published=True)


def _listed(name: str) -> dict[str, Any] | None:
    import timm

    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture with an unknown tag
        return None
    return config.to_dict() | {"architecture": name.split(".")[0]} if config else None


def _unknown(name: str) -> InputError:
    from difflib import get_close_matches

    import timm

    # `errors.unknown` would list all of timm's models where none is near.
    near = get_close_matches(name, ["pixels", "pooled", *timm.list_models(), *timm.list_pretrained()], n=1)
    hint = f"Did you mean {near[0]!r}?" if near else "Give a timm model's name or the path of its weights."
    return InputError(f"Unknown backbone {name!r}. {hint}")


def _configured(weights: Path, config: Path) -> WeightsFile:
    try:
        saved = json.loads(config.read_bytes())
        arguments = dict(saved.get("model_args", {}))
        return WeightsFile(
            weights, str(saved["architecture"]), arguments, dict(saved["pretrained_cfg"]), published=False
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{config} is not a timm config with 'architecture' and 'pretrained_cfg'.") from error


def _from_hub(name: str, repository: str, file: str) -> Path:
    import huggingface_hub as hub

    repository, _, pinned = repository.partition("@")
    revision = pinned or None
    try:
        cached = hub.try_to_load_from_cache(repository, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        if os.environ.get("EVOLAB_OFFLINE", "0") not in ("", "0"):
            raise ConnectionError("EVOLAB_OFFLINE is set")
        # The download retries for minutes where there is no network; this asks once.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, revision=revision), timeout=SECONDS_TO_ANSWER)
        return Path(hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # the client's errors share no base class, and change with its HTTP library
        if is_out_of_memory(error):
            raise
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UnavailableError(
            f"The weights of {name!r} are not cached and could not be downloaded ({reason}). "
            "Connect to huggingface.co, or give the path of a weights file."
        ) from error
