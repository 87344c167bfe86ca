"""Networks and their votes as ONNX."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from evolab.backbones.precision import backbone_precision
from evolab.data.dataset import Form
from evolab.errors import InputError
from evolab.folders import replacing
from evolab.learners.ensembles.calibrated import Calibrated
from evolab.learners.ensembles.cascade import Cascade
from evolab.learners.ensembles.ensemble import Ensemble
from evolab.learners.ensembles.thresholds import NEVER
from evolab.learners.ensembles.voting import TIE_BREAK
from evolab.learners.mlp.perceptron import PerceptronModule
from evolab.learners.torch_modules import Tempered, with_priors
from evolab.models.probes import image_probes, table_probes

TOLERANCE = 1e-3  # between onnxruntime's probabilities and those of `predict_proba`


class Vote(nn.Module):
    """The weighted mean of the members' probabilities, or with `hard` of their votes."""

    def __init__(self, members: list[nn.Module], weights: np.ndarray, hard: bool) -> None:
        super().__init__()
        self.members, self.weights, self.hard = nn.ModuleList(members), (weights / weights.sum()).tolist(), hard

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """The weighted vote of the members, as class probabilities."""
        votes = [member(images) for member in self.members]
        if self.hard:
            classes = torch.arange(votes[0].shape[1])
            votes = [(1 - TIE_BREAK) * (vote.argmax(1, keepdim=True) == classes) + TIE_BREAK * vote for vote in votes]
        return torch.stack([weight * vote for weight, vote in zip(self.weights, votes, strict=True)]).sum(0)


class CascadeModule(nn.Module):
    """The stages of a fitted cascade. A member runs on the whole batch, unless all of its images have their answer."""

    def __init__(self, members: list[nn.Module], cascade: Cascade) -> None:
        super().__init__()
        self.members, self.aim = nn.ModuleList(members), with_priors(nn.Identity(), cascade)
        self.mixtures, self.thresholds = [own.tolist() for own in cascade.mixtures_], cascade.thresholds_.tolist()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Each image's class probabilities at the first stage that is sure of it."""
        votes = [self.members[0](images)]
        answers, unsure = votes[0], torch.ones_like(votes[0][:, :1], dtype=torch.bool)
        for member, mixture, threshold in zip(self.members[1:], self.mixtures[1:], self.thresholds, strict=True):
            best = self.aim(answers).topk(2).values
            unsure = unsure & ((best[:, :1] - best[:, 1:]).clamp(max=NEVER) <= threshold)
            votes.append(_only_if(unsure.any(), member, images, answers))
            running = torch.stack([weight * vote for weight, vote in zip(mixture, votes, strict=True)]).sum(0)
            answers = torch.where(unsure, running, answers)
        return answers


def _only_if(needed: torch.Tensor, member: nn.Module, images: torch.Tensor, otherwise: torch.Tensor) -> torch.Tensor:
    """Becomes ONNX's `If`, which runs only one of its branches."""
    return torch.cond(needed, lambda images, _: member(images), lambda _, kept: kept.clone(), (images, otherwise))


def torch_module(model: Any) -> nn.Module:
    """The fitted `model` as one module from samples to probabilities. Raises `InputError` if it has none."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Ensemble) and not hasattr(model, "coefficients_"):
        kept = model.order_ if isinstance(model, Cascade) else np.flatnonzero(model.weights_)
        if all(np.array_equal(model.members_[member].classes_, model.classes_) for member in kept):
            members = [torch_module(model.members_[member]) for member in kept]
            if isinstance(model, Calibrated):
                return Tempered(Vote(members, model.weights_, hard=False), model.temperature_, model.floor_).eval()
            if isinstance(model, Cascade):
                return with_priors(CascadeModule(members, model), model)
            return with_priors(Vote(members, model.weights_[kept], getattr(model, "vote", "") == "hard"), model)
    if not hasattr(model, "torch_module"):
        raise InputError(
            f"ONNX export covers the networks and their votes, and this model holds a {type(model).__name__}."
        )
    return model.torch_module()


def _probes(module: nn.Module, sample_shape: list[int]) -> np.ndarray:
    if len(sample_shape) > 1:
        return image_probes(sample_shape)
    # Only the MLPs take a table, and they standardise it.
    perceptron: Any = next(part for part in module.modules() if isinstance(part, PerceptronModule))
    return table_probes(*perceptron.moments.numpy())


def recipe(form: Form) -> dict[str, Any]:
    """How a program makes the graph's input from a file. The graph does all further preprocessing itself."""
    if form.features:
        return {"dtype": "float32", "layout": "NF", "columns": list(form.features)}
    height, width, channels = form.shape
    return {
        "dtype": "uint8",
        "layout": "NHWC",
        "height": height,
        "width": width,
        "mode": "RGB" if channels == 3 else "L",
        "resize": "bilinear",
        "antialias": True,
        "keep_aspect_ratio": False,
        "exif_orientation": True,
        "colour_space": "sRGB",
        "background": "white",
        "pixel_range": form.pixel_range,
    }


def export_onnx(model: Any, out: Path, form: Form | None = None) -> float:
    """Input "samples" as the model was fitted on them, which `form` describes further, and output "probabilities".

    Returns the largest difference between onnxruntime's probabilities and those of `model.predict_proba`.
    """
    if not all(find_spec(name) for name in ("onnx", "onnxscript", "onnxruntime")):
        raise InputError("ONNX export needs three more packages: pip install onnx onnxscript onnxruntime")
    import onnxruntime

    module = torch_module(model)
    probe = _probes(module, model.sample_shape_)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), backbone_precision(bfloat16=False):
        expected = model.predict_proba(probe)
        program: Any = torch.onnx.export(
            module,
            (torch.from_numpy(probe[:2]),),
            input_names=["samples"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    program.model.metadata_props["classes"] = json.dumps(model.classes_.tolist(), ensure_ascii=False)
    steps = recipe(form or Form(tuple(model.sample_shape_)))
    program.model.metadata_props["preprocessing"] = json.dumps(steps, ensure_ascii=False)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as scratch:
        program.save(scratch, external_data=False)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # errors only: its warnings are about constants that it tidies away
        session = onnxruntime.InferenceSession(scratch, options, providers=["CPUExecutionProvider"])
        error = float(np.abs(session.run(None, {"samples": probe})[0] - expected).max())
        if not error <= TOLERANCE:
            raise InputError(
                f"onnxruntime's probabilities differ from the model's by {error:.2g}, so nothing was written."
            )
    return error
