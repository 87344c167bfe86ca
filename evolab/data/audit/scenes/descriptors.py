"""What is kept of each image in order to compare it with any other."""

from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np

from evolab.data.audit.parallel import batches, on_all_cores
from evolab.data.audit.scenes.alignment import misfits
from evolab.data.audit.scenes.greys import VIEWS, detail, greys, squares
from evolab.data.audit.scenes.keypoints import Keypoints, detect
from evolab.data.audit.scenes.neighbours import LENGTH
from evolab.data.audit.scenes.sketches import sketches
from evolab.data.rows import Samples

LARGEST_SIDE = 112
FINEST_SIDE = 64  # at which pictures are compared, and from which they have keypoints
ROUGH = 0.8  # the misfit of strangers
DOUBT = 0.08  # two views are both tried if their sketches match within this cosine
SETTLED = 0.1  # keypoints cannot improve on this misfit in a way that matters


@dataclass(frozen=True)
class Pictures:
    """The thumbnails, sketches and keypoints of all images."""

    greys: np.ndarray  # uint8 (N, S, S)
    richness: np.ndarray  # (N,) about how many pixels show detail at the finest side
    sketches: np.ndarray
    keypoints: Keypoints | None

    def compare(self, pairs: np.ndarray, hopeless: float = ROUGH) -> tuple[np.ndarray, np.ndarray]:
        """For (P, 2) rows, their misfit, and whether their keypoints agree convincingly.

        A misfit above `hopeless` is only rough, which saves time.
        """
        parts = batches(pairs, 32 if self.keypoints else 128)
        results = [
            (np.empty(0), np.empty(0, bool)),
            *on_all_cores(partial(self._compare, hopeless), parts, "comparing images"),
        ]
        misfit, convincing = map(np.concatenate, zip(*results, strict=True))
        return misfit, convincing

    def _compare(self, hopeless: float, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, second = pairs.T
        side = min(self.greys.shape[1], FINEST_SIDE)
        sides = [coarse for coarse in (16, 32) if 1.4 * coarse < side] + [side]
        likeness = np.einsum("pd,pvd->pv", self.sketches[first, 0].astype(np.int32), self.sketches[second])
        best, next_best = np.argsort(-likeness, axis=1, kind="stable")[:, :2].T
        misfit = misfits(self.greys[first], self.greys[second], VIEWS[best], sides, hopeless)
        # The sketch of a nearly symmetric picture cannot tell which way round it is.
        doubt = np.flatnonzero(np.ptp(np.sort(likeness)[:, -2:], axis=1) < DOUBT * LENGTH**2)
        again = misfits(self.greys[first[doubt]], self.greys[second[doubt]], VIEWS[next_best[doubt]], sides, hopeless)
        misfit[doubt] = np.minimum(misfit[doubt], again)
        convincing = np.zeros(len(pairs), bool)
        if self.keypoints:
            tried = {at: self.keypoints.match(*pairs[at]) for at in np.flatnonzero(misfit > SETTLED)}
            if matches := {at: match for at, match in tried.items() if match}:
                matched, warps = list(matches), np.array([match.warp for match in matches.values()])
                again = misfits(self.greys[first[matched]], self.greys[second[matched]], warps, [side], hopeless)
                misfit[matched] = np.minimum(misfit[matched], again)
                convincing[matched] = [match.convincing for match in matches.values()]
        return misfit, convincing


def prepare(images: Samples, scratch: IO[bytes]) -> Pictures:
    """The thumbnails go to the `scratch` file, so that they need not fit in memory."""
    side = min(*images.shape[1:3], LARGEST_SIDE)

    def shrink(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grey = greys(images[rows], side)
        return grey, np.square(detail(squares(grey, min(side, FINEST_SIDE)).astype(np.float32))).sum(axis=(1, 2))

    richness = []
    for grey, rich in on_all_cores(shrink, batches(np.arange(len(images)), 64), "making thumbnails"):
        scratch.write(grey.tobytes())
        richness.append(rich)
    scratch.flush()
    stored = np.asarray(np.memmap(scratch, np.uint8, "r", shape=(len(images), side, side)))
    return Pictures(stored, np.concatenate(richness), sketches(images), detect(stored) if side >= FINEST_SIDE else None)
