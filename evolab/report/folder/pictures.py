"""The parts of a report that show the user's own images: a gallery of mistakes, and activation maps."""

import io

import numpy as np
from PIL import Image

from evolab.report.analysis import Analysis
from evolab.report.sections.classes import mistake_path, mistakes
from evolab.report.sections.inside_learners import activations_path
from evolab.study.runner import Run
from evolab.study.trial import activation_rows

TILE = 96


def pictures(run: Run, analysis: Analysis) -> dict[str, bytes]:
    """The JPEG files that the study asks for. A learning curve has them for its largest size."""
    images = run.inputs.dataset.images
    files: dict[str, bytes] = {}
    if images.ndim != 4:
        return {}
    for *_, protocol in analysis.points.values():
        board = analysis.protocols[protocol]
        if run.file.study.report.gallery:
            files |= {mistake_path(row): _jpeg([[images[row]]]) for row, _ in mistakes(board)}
        for learner in board.results:
            task = run.plan.runs[protocol][learner][0][0]
            if maps := run.trials[task.key].activations:
                rows = [
                    list(images[activation_rows(task.test)]),
                    *([_heat(m) for m in layer] for layer in maps.values()),
                ]
                files[activations_path(protocol, learner)] = _jpeg(rows)
    return files


def _heat(activation: np.ndarray) -> np.ndarray:
    from matplotlib import colormaps

    return colormaps["viridis"]((activation - activation.min()) / (np.ptp(activation) or 1), bytes=True)[..., :3]


def _jpeg(rows: list[list[np.ndarray]]) -> bytes:
    sheet = Image.new("RGB", (TILE * len(rows[0]), TILE * len(rows)))
    for down, row in enumerate(rows):
        for across, image in enumerate(row):
            tile = Image.fromarray(np.repeat(image, 3 // image.shape[2], axis=2))
            method = Image.Resampling.NEAREST if tile.width < TILE else Image.Resampling.LANCZOS
            sheet.paste(tile.resize((TILE, TILE), method), (TILE * across, TILE * down))
    buffer = io.BytesIO()
    sheet.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
