"""SIFT keypoints, which find a picture again after any turn, a deep crop or a move of the camera."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evolab.data.audit.parallel import batches, on_all_cores
from evolab.data.audit.scenes.neighbours import nearest, quantised

MOST_PER_IMAGE, FEWEST_PER_IMAGE, BUDGET = 96, 24, 2_000_000  # the budget is for the whole dataset
TREES, VOTES_PER_POINT, CANDIDATES = 2, 3, 5
LEAST_VOTES, LEAST_AGREEING = 3, 5  # keypoints that propose a pair, and that give it a warp
CONVINCING, LEAST_SPREAD = 10, 0.15  # agreeing keypoints, and their standard deviation along any line
TOLERANCE = 0.05  # how far a keypoint may lie from where the warp puts it, in half-widths of the picture
SMALLEST_PART = 8  # pixels
_ONE, _OTHER = np.triu_indices(14, 1)  # each two of the best matches
# A descriptor is 4 x 4 cells of 8 directions. Mirroring reverses its rows and its directions.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class KeypointMatch(NamedTuple):
    """The warp on which the keypoints of two pictures agree, and how many of them do."""

    warp: np.ndarray
    convincing: bool
    agreeing: int


@dataclass(frozen=True)
class Keypoints:
    """The places and descriptors of the strongest SIFT keypoints of each image."""

    counts: np.ndarray  # (N,) how many of each image's K slots are filled
    places: np.ndarray  # float32 (N, K, 2), from -1 to 1
    descriptors: np.ndarray  # int8 (N, K, 128)

    def fill(self, row: int, grey: np.ndarray, mask: np.ndarray | None = None) -> None:
        """Keep the strongest keypoints of a uint8 (S, S) picture, or of the part that a square mask marks."""
        side, slots, corner = len(grey), self.places.shape[1], (0, 0)
        if mask is not None:
            mask = cv2.resize(mask.astype(np.uint8), (side, side), interpolation=cv2.INTER_NEAREST)
            left, top, width, height = cv2.boundingRect(mask)
            if min(width, height) < SMALLEST_PART:
                return
            box = np.s_[top : top + height, left : left + width]
            grey, mask, corner = grey[box], mask[box], (left, top)
        stretched = cv2.normalize(grey, np.empty_like(grey), 0, 255, cv2.NORM_MINMAX)
        # OpenCV applies its limit before the mask.
        sift = cv2.SIFT.create(slots if mask is None else 2 * slots, contrastThreshold=0.01)
        points, descriptors = sift.detectAndCompute(stretched, mask)
        order = sorted(range(len(points)), key=lambda at: (-points[at].response, points[at].pt, points[at].angle))
        if order := order[:slots]:
            # The square root, less its mean, makes cosines tell descriptors apart better.
            roots = np.sqrt(descriptors[order])
            self.counts[row] = len(order)
            self.places[row, : len(order)] = (2 * (np.array([points[at].pt for at in order]) + corner) + 0.5) / side - 1
            self.descriptors[row, : len(order)] = quantised(roots - roots.mean(axis=1, keepdims=True))

    def candidates(self) -> np.ndarray:
        """(P, 2) each image with those that hold the most of its keypoints' nearest neighbours."""
        total, slots = self.places.shape[:2]
        owners, slot = np.nonzero(np.arange(slots) < self.counts[:, None])
        if len(owners) < 2:
            return np.empty((0, 2), np.int64)
        points = self.descriptors[owners[:, None, None], slot[:, None, None], np.stack([np.arange(128), _MIRRORED])]
        neighbours, distances = nearest(points, VOTES_PER_POINT + 5, TREES)
        # A match counts if it is clearly closer than the run of look-alikes behind it.
        distinct = distances[:, :VOTES_PER_POINT] < 0.75 * distances[:, -1:]
        ballots = np.sort(
            np.stack(np.broadcast_arrays(owners[:, None], owners[neighbours[:, :VOTES_PER_POINT]])), axis=0
        )
        codes, votes = np.unique(
            (ballots[0] * total + ballots[1])[distinct & (ballots[0] != ballots[1])], return_counts=True
        )
        pairs, votes = np.column_stack(np.divmod(codes, total))[votes >= LEAST_VOTES], votes[votes >= LEAST_VOTES]
        pairs, votes = np.concatenate([pairs, pairs[:, ::-1]]), np.tile(votes, 2)
        pairs = pairs[np.lexsort((-votes, pairs[:, 0]))]
        return pairs[np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0]) < CANDIDATES]

    def match(self, first: int, second: int) -> KeypointMatch | None:
        """The similarity transform, mirrored or not, on which the most matching keypoints agree, if enough do."""
        if min(self.counts[first], self.counts[second]) < LEAST_AGREEING:
            return None
        own, other = (self.descriptors[row, : self.counts[row]].astype(np.float32) for row in (first, second))
        best, most = None, LEAST_AGREEING - 1
        for mirror, view in ((1, own), (-1, own[:, _MIRRORED])):
            products = view @ other.T
            match = products.argmax(axis=1)
            mutual = np.flatnonzero(products.argmax(axis=0)[match] == np.arange(len(own)))
            mutual = mutual[np.argsort(-products[mutual, match[mutual]], kind="stable")]
            here, there = self.places[first, mutual] @ [mirror, 1j], self.places[second, match[mutual]] @ [1, 1j]
            agreeing, turn, shift = _consensus(here, there)
            if len(agreeing) > most:
                rows = [[mirror * turn.real, -turn.imag, shift.real], [mirror * turn.imag, turn.real, shift.imag]]
                best, most = (
                    KeypointMatch(np.array([*rows, [0, 0, 1]]), _convincing(agreeing), len(agreeing)),
                    len(agreeing),
                )
        return best


def _convincing(places: np.ndarray) -> bool:
    """Whether agreeing places are many, and cover more than a logo or a line of text would."""
    return len(places) >= CONVINCING and np.linalg.eigvalsh(np.cov(places.real, places.imag))[0] > LEAST_SPREAD**2


def _consensus(here: np.ndarray, there: np.ndarray) -> tuple[np.ndarray, complex, complex]:
    """The distinct places that agree on `there = turn * here + shift`. Each two of the best matches propose one."""
    one, other = _ONE[len(here) > _OTHER], _OTHER[len(here) > _OTHER]
    turns = (there[one] - there[other]) / (here[one] - here[other] + 1e-9)
    shifts = there[one] - turns * here[one]
    agree = np.abs(turns[:, None] * here + shifts[:, None] - there) < TOLERANCE
    counts = agree.sum(axis=1) * (np.abs(np.log(np.abs(turns) + 1e-9)) < 1)
    if counts.max(initial=0) < LEAST_AGREEING:
        return there[:0], 0, 0
    chosen = agree[counts.argmax()]
    here, there = here[chosen], there[chosen]
    centred = here - here.mean()
    turn = np.vdot(centred, there) / (np.vdot(centred, centred) + 1e-9)
    return np.unique(there), turn, there.mean() - turn * here.mean()


def empty_keypoints(total: int) -> Keypoints:
    """Room for the keypoints of so many pictures. A large dataset gets fewer for each."""
    slots = min(MOST_PER_IMAGE, max(FEWEST_PER_IMAGE, BUDGET // total))
    return Keypoints(
        np.zeros(total, int), np.zeros((total, slots, 2), np.float32), np.zeros((total, slots, 128), np.int8)
    )


def detect(greys: np.ndarray) -> Keypoints:
    """The strongest keypoints of uint8 (N, S, S) pictures."""
    found = empty_keypoints(len(greys))

    def fill(rows: np.ndarray) -> None:
        for row in rows:
            found.fill(row, greys[row])

    list(on_all_cores(fill, batches(np.arange(len(greys)), 16), "finding keypoints"))
    return found
