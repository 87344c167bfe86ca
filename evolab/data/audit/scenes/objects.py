"""Further shots of one object before a backdrop, which makes strangers fit almost as well as they do.

Keypoints are taken from the foreground alone. A pair is tied if they agree on a warp that also lays one foreground
over the other.
"""

import numpy as np

from evolab.data.audit.parallel import batches, on_all_cores
from evolab.data.audit.scenes.backdrops import agreement, backdrop, foreground
from evolab.data.audit.scenes.greys import detail, greys, warped
from evolab.data.audit.scenes.keypoints import Keypoints, empty_keypoints
from evolab.data.rows import Samples

SIDE = 160  # an object fills only part of its picture, so its keypoints need more pixels than a scene's
LEAST_AGREEING = 6
LEAST_COVERED = 0.5  # the share of a foreground's detail that the other picture must show too


def object_links(images: Samples, thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(P, 2) those of the `rows`, which share a backdrop, that show one object."""
    behind, keypoints = backdrop(thumbnails, rows), empty_keypoints(len(rows))
    masks = np.empty((len(rows), *behind.shape), bool)

    def describe(part: np.ndarray) -> None:
        masks[part] = foreground(detail(thumbnails[rows[part]].astype(np.float32)), behind)
        for at, grey in zip(part, greys(images[rows[part]], SIDE), strict=True):
            keypoints.fill(at, grey, masks[at])

    list(on_all_cores(describe, batches(np.arange(len(rows)), 16), "finding objects"))

    def confirmed(pairs: np.ndarray) -> np.ndarray:
        pairs, warps = _matched(keypoints, pairs)
        if not len(pairs):
            return pairs
        first, second = (thumbnails[rows[side]].astype(np.float32) for side in pairs.T)
        own = detail(first)
        # Within both foregrounds, since the backdrop agrees too wherever the object has not moved.
        theirs = warped(masks[pairs[:, 1]].astype(np.uint8), warps)
        weights = masks[pairs[:, 0]] * theirs * own**2
        covered = (weights * agreement(own, detail(warped(second, warps)))).sum(axis=(1, 2))
        return pairs[covered > LEAST_COVERED * weights.sum(axis=(1, 2))]

    candidates = np.unique(np.sort(keypoints.candidates(), axis=1), axis=0)
    found = on_all_cores(confirmed, batches(candidates, 32), "comparing objects")
    return rows[np.concatenate([candidates[:0], *found])]


def _matched(keypoints: Keypoints, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose keypoints agree, and their warps."""
    matches = [keypoints.match(first, second) for first, second in pairs]
    warps = {at: match.warp for at, match in enumerate(matches) if match and match.agreeing >= LEAST_AGREEING}
    return pairs[list(warps)], np.array(list(warps.values()))
