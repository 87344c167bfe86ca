"""Which images share a fixed backdrop, and where each of them shows something else."""

import cv2
import numpy as np

from evolab.data.audit.parallel import batches, on_all_cores
from evolab.data.audit.scenes.greys import blurred, detail, squares

SIDE = 32  # coarse enough to hide a camera's shake
SHARED = 0.4  # the correlation of detail, without any warp, that shows a common backdrop
BY_LOT = 6  # partners beyond an image's neighbours, which may all be frames of its own clip
EXAMPLES = 64
WINDOW = 3.0  # the blur, in pixels, over which two pictures are compared at each place
SAME = 0.6  # the correlation there of places that show one thing
MOST_SHAKE = 0.06  # of the side


def backdrop_links(greys: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """(P, 2) rows of uint8 (N, S, S) that have much of their detail in the same places."""
    count = len(greys)
    maps, parts = np.empty((count, SIDE**2), np.float16), batches(np.arange(count), 64)
    for rows in parts:
        found = detail(squares(greys[rows], SIDE).astype(np.float32)).reshape(len(rows), -1)
        maps[rows] = found / (np.linalg.norm(found, axis=1, keepdims=True) + 1)
    partners = np.hstack([neighbours, np.random.default_rng(0).integers(count, size=(count, BY_LOT))])

    def sharing(rows: np.ndarray) -> np.ndarray:
        return np.einsum("nd,nkd->nk", maps[rows].astype(np.float32), maps[partners[rows]].astype(np.float32)) > SHARED

    rows, slots = np.nonzero(np.concatenate(list(on_all_cores(sharing, parts, "finding backdrops"))))
    return np.column_stack([rows, partners[rows, slots]])


def backdrop(greys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """float32 (S, S) the detail that most of these rows show."""
    examples = detail(greys[np.random.default_rng(0).permutation(rows)[:EXAMPLES]].astype(np.float32))
    rough = np.median(examples, axis=0)
    return np.median([_shifted_onto(example, rough) for example in examples], axis=0)


def foreground(details: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """bool (N, S, S) where the (N, S, S) details are not those of the backdrop."""
    apart = ~agreement(details, np.stack([_shifted_onto(behind, own) for own in details]))
    return blurred(apart.astype(np.float32), WINDOW) > 0.6  # specks are noise


def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """bool (N, S, S) where two stacks of details show the same."""
    return blurred(first * second, WINDOW) > SAME * np.sqrt(blurred(first**2, WINDOW) * blurred(second**2, WINDOW))


def _shifted_onto(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    reach = round(MOST_SHAKE * len(fixed))
    fits = cv2.matchTemplate(fixed, moving[reach:-reach, reach:-reach], cv2.TM_CCORR)
    return np.roll(moving, np.array(np.unravel_index(fits.argmax(), fits.shape)) - reach, (0, 1))
