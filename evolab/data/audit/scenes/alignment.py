"""How much two pictures differ once one is laid over the other.

The affine warp between them is refined from coarse to fine by the Lucas-Kanade method, with the mean of both
pictures' gradients.
"""

from functools import cache

import numpy as np

from evolab.data.audit.scenes.greys import COARSE, FINE, blurred, detail, evened, squares, warped

STEPS = 3
LEAST_OVERLAP = 0.25
MOST_STRETCH = 1.6
CLOSE = 0.06  # a pair with a smaller misfit is also tried the other way round


def misfits(first: np.ndarray, second: np.ndarray, warps: np.ndarray, sides: list[int], hopeless: float) -> np.ndarray:
    """(P,) one minus the correlation of detail where uint8 (P, S, S) pictures overlap: 0 for copies, 1 for strangers.

    `warps` lead roughly from the first pictures to the second, and are refined at each of the `sides` in turn, until
    a pair's misfit is `hopeless`.
    """
    warps, result, hopeful = warps.copy(), np.ones(len(first), np.float32), np.arange(len(first))
    for side in sides:
        if not len(hopeful):
            break
        fixed, moving = (squares(pictures[hopeful], side).astype(np.float32) for pictures in (first, second))
        target, own = detail(fixed), warps[hopeful]
        for _ in range(STEPS):
            stepped = own @ _step(target, detail(warped(moving, own)), _overlap(own, side))
            own = np.where(_plausible(stepped)[:, None, None], stepped, own)
        result[hopeful], warps[hopeful] = _misfit(fixed, warped(moving, own), _overlap(own, side)), own
        hopeful = hopeful[result[hopeful] < hopeless]
    # Warping blurs, so a close pair fits best when the warped one is the sharper.
    close = np.flatnonzero(result < CLOSE)
    if len(close):
        fixed, moving = (squares(pictures[close], sides[-1]).astype(np.float32) for pictures in (second, first))
        back = np.linalg.inv(warps[close])
        result[close] = np.minimum(result[close], _misfit(fixed, warped(moving, back), _overlap(back, sides[-1])))
    return result


def _misfit(fixed: np.ndarray, moved: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Both pictures are filtered within their overlap alone, so that what only one shows leaves no trace."""
    inside = overlap.astype(np.float32)
    fine, coarse = (inside / (blurred(inside, sigma) + 1e-6) for sigma in (FINE, COARSE))
    fixed, moved = (
        blurred(grey, FINE) * fine - blurred(grey, COARSE) * coarse for grey in (fixed * inside, moved * inside)
    )
    gain = np.sqrt((_dot(fixed, fixed) + 1) / (_dot(moved, moved) + 1))[:, None, None]
    # Resampling blurs: take out the part of the difference that blurring the pair's mean would explain.
    total = fixed + gain * moved
    blur = blurred(total, FINE) * fine - total
    blur *= (_dot(fixed - gain * moved, blur) / (2 * _dot(blur, blur) + 1)).clip(-0.7, 0.7)[:, None, None]
    fixed, moved = evened(fixed - blur), evened(moved + blur / gain)
    correlation = _dot(fixed, moved) / np.sqrt(_dot(fixed, fixed) * _dot(moved, moved) + 1)
    return np.where(inside.mean(axis=(1, 2)) > LEAST_OVERLAP, 1 - correlation, 1)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("pyx,pyx->p", first, second)


def _plausible(warps: np.ndarray) -> np.ndarray:
    """Whether a warp stretches one way by less than MOST_STRETCH times the other."""
    (a, b), (c, d) = warps[:, :2, :2].transpose(1, 2, 0)
    return a * a + b * b + c * c + d * d < (MOST_STRETCH + 1 / MOST_STRETCH) * np.abs(a * d - b * c)


def _step(fixed: np.ndarray, moved: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """(P, 3, 3) one Gauss-Newton step on the squared difference."""
    count, side = fixed.shape[:2]
    places, slope = _places(side), _slope(side)
    mean = (fixed + moved) / 2
    across, down = (mean @ slope.T * overlap).reshape(count, -1), (slope @ mean * overlap).reshape(count, -1)
    error, outer = (fixed - moved).reshape(count, -1), (places[:, :, None] * places[:, None]).reshape(-1, 9)
    xx, xy, yy = (
        (one * other @ outer).reshape(-1, 3, 3) for one, other in ((across, across), (across, down), (down, down))
    )
    hessian = np.block([[xx, xy], [xy, yy]]).astype(np.float64)
    hessian += (1e-3 * np.trace(hessian, axis1=1, axis2=2)[:, None, None] + 1) * np.eye(6)  # stripes fix no position
    change = np.linalg.solve(hessian, np.hstack([across * error @ places, down * error @ places])[..., None])
    steps = np.tile(np.eye(3), (count, 1, 1))
    steps[:, :2] += change.reshape(count, 2, 3)
    return steps


def _overlap(warps: np.ndarray, side: int) -> np.ndarray:
    """(P, side, side) where both pictures are defined, less a rim that resampling mixes with the border."""
    places, limit = _places(side), 1 - 2 / side
    inside = np.abs(warps[:, :2].astype(np.float32) @ places.T) < limit
    return (inside[:, 0] & inside[:, 1] & (np.abs(places[:, :2]).max(axis=1) < limit)).reshape(-1, side, side)


@cache
def _places(side: int) -> np.ndarray:
    """(side * side, 3) each pixel's x, y and 1."""
    x, y = np.meshgrid(*[(2 * np.arange(side) + 1) / side - 1] * 2)
    return np.column_stack([x.ravel(), y.ravel(), np.ones(side * side)]).astype(np.float32)


@cache
def _slope(side: int) -> np.ndarray:
    """The matrix that differentiates a column of pixels."""
    return np.asarray(np.gradient(np.eye(side), 2 / side, axis=0), np.float32)
