"""Decoding a listing's rows into one .npy file, in bounded memory."""

import os
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from evolab.data.dataset import PixelRange, Skipped, lot_of, row_digest
from evolab.data.decode.depth import Scale, range_for
from evolab.data.decode.pixels import MAX_NATIVE_SIDE, decode, readable_formats
from evolab.data.grouping import group_names
from evolab.data.source import Listing, UnusableError
from evolab.errors import InputError
from evolab.machine import cores
from evolab.progress_bar import progress_bar

MAX_THREADS = 16
BATCH_BYTES = 2**28
# Rows that decode faster than this spend their time in the interpreter, where threads only contend.
THREADING_PAYS_SECONDS = 0.0004


@dataclass(frozen=True)
class Request:
    """Which rows to decode, and to what."""

    shape: tuple[int, int] | None = None
    channels: int | None = None
    per_class: int | None = None
    test_per_class: int | None = None
    lots: bool = False
    pixel_range: PixelRange | None = None  # without one, the rows decide


class Decoded(NamedTuple):
    """One decoded row, with what the cache notes about it."""

    values: np.ndarray
    native: bool  # it was not resized
    lot: int = 0
    extremes: PixelRange | None = None  # of a picture of more than 8 bits


def write_rows(
    listing: Listing, request: Request, file: Path
) -> tuple[list[int], dict[str, np.ndarray], list[Skipped]]:
    """Write the usable rows to `file`; return their positions, the Dataset's arrays for them, and what was skipped.

    The common shape is known only once every row is decoded, so rows wait in a scratch file, each at its own shape.
    Nothing is written through a memory map, where a full disk is a signal instead of an error.
    """
    with tempfile.TemporaryFile(dir=file.parent) as staging, file.open("wb") as output:
        places, all_native, skipped, extremes = _stage(listing, request, staging)
        pixel_range = request.pixel_range or _rescale(listing, request, staging, places, extremes)
        rows = np.flatnonzero(places[:, 1]).tolist()
        if not rows:
            causes = [*skipped, *listing.skipped]
            raise InputError(
                "Found nothing usable: "
                + (f"{causes[0].name} {causes[0].reason}." if causes else "the path holds no samples.")
            )
        dtype = np.dtype(np.float32 if listing.columns else np.uint8)
        sizes = np.unique(places[rows, 1:3], axis=0).tolist()
        size = request.shape or (sizes[0] if all_native and len(sizes) == 1 else [MAX_NATIVE_SIDE] * 2)
        shape = (len(listing.columns),) if listing.columns else (*size, request.channels or int(places[:, 3].max()))
        header = {"descr": dtype.str, "fortran_order": False, "shape": (len(rows), *shape)}
        np.lib.format.write_array_header_1_0(output, header)
        digests = bytearray()
        for row in rows:
            offset, height, width, channels = places[row, :4].tolist()
            staging.seek(offset)
            values = np.frombuffer(staging.read(height * width * channels * dtype.itemsize), dtype)
            values = values if listing.columns else _conform(values.reshape(height, width, channels), shape)
            output.write(values.tobytes())
            digests += row_digest(values)
        output.flush()
        os.fsync(output.fileno())
    arrays = {"digests": np.frombuffer(digests, np.uint8).reshape(-1, 16)}
    if extremes:
        arrays["pixel_range"] = np.array(pixel_range)
    if request.lots:
        groups = group_names(listing.groups, len(places))
        arrays["lots"] = np.array([lot_of(groups[row]) if groups[row] else places[row, 4] for row in rows], np.uint32)
    return rows, arrays, skipped


def _stage(
    listing: Listing, request: Request, staging: IO[bytes]
) -> tuple[np.ndarray, bool, list[Skipped], dict[int, PixelRange]]:
    """Each row's offset, height, width and channels in `staging` and its lot, or zeros.

    Also whether none was resized, the unusable rows, and the extremes of the rows of more than 8 bits.
    """
    extremes: dict[int, PixelRange] = {}
    places = np.zeros((len(listing.names), 5), np.int64)
    waiting, reasons, all_native = list(range(len(places))), {}, True
    if listing.labels is not None:
        reasons = {row: "has no label" for row in waiting if not listing.labels[row]}
        waiting = [row for row in waiting if row not in reasons]
    taken: Counter[tuple[str, str]] = Counter()

    def quota(row: int) -> tuple[str, str]:
        return listing.split[row] if listing.split else "train", listing.labels[row] if listing.labels else ""

    while True:  # a further round replaces rows that proved unusable
        chosen, passed_over = list[int](), list[int]()
        for row in waiting:
            key = quota(row)
            limit = request.per_class if key[0] == "train" else request.test_per_class
            has_room = limit is None or taken[key] < limit
            (chosen if has_room else passed_over).append(row)
            taken[key] += has_room
        if not chosen:
            return places, all_native, [Skipped(listing.names[row], reasons[row]) for row in sorted(reasons)], extremes
        for result, row in zip(_decoded(listing, chosen, request), chosen, strict=True):
            if isinstance(result, str):
                reasons[row] = result
                taken[quota(row)] -= 1
            else:
                places[row] = staging.tell(), *result.values.shape, result.lot
                staging.write(result.values.tobytes())
                all_native &= result.native
                if result.extremes:
                    extremes[row] = result.extremes
        waiting = passed_over


def _rescale(
    listing: Listing, request: Request, staging: IO[bytes], places: np.ndarray, extremes: dict[int, PixelRange]
) -> PixelRange | None:
    """The range of all rows of more than 8 bits. Each was staged by its own, and is staged again if that differs."""
    if not extremes:
        return None
    common = range_for(min(low for low, _ in extremes.values()), max(high for _, high in extremes.values()))
    rows = sorted(row for row, own in extremes.items() if range_for(*own) != common)
    for result, row in zip(
        _decoded(listing, rows, replace(request, lots=False, pixel_range=common)), rows, strict=True
    ):
        if isinstance(result, str):
            raise InputError(f"{listing.names[row]} changed while it was being read. Try again.")
        places[row, :4] = staging.tell(), *result.values.shape
        staging.write(result.values.tobytes())
    return common


def _decoded(listing: Listing, rows: list[int], request: Request) -> Iterator[Decoded | str]:
    """Each row decoded, or the reason why it cannot be."""
    attempt = partial(_attempt, listing=listing, request=request)
    threads = min(cores(), MAX_THREADS)
    raws = listing.fetch(rows)
    progress = progress_bar("Reading images", len(rows))
    readable_formats()  # registers plug-ins before threads can race to
    with ThreadPoolExecutor(threads) as pool, progress as advance, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata, and sizes that MAX_PIXELS governs
        threaded = True
        while batch := _batch(raws, 64 * threads):
            start = time.process_time()
            results = list(pool.map(attempt, batch) if threaded else map(attempt, batch))
            threaded = time.process_time() - start > THREADING_PAYS_SECONDS * len(batch)
            advance(len(batch))
            yield from results


def _batch(raws: Iterator[Any], most: int) -> list[Any]:
    """Up to `most` rows, and fewer where they arrive as large pictures in memory."""
    batch, held = [], 0
    for raw in raws:
        batch.append(raw)
        if isinstance(raw, Image.Image):
            held += 4 * raw.width * raw.height
        else:
            held += len(raw) if isinstance(raw, bytes) else getattr(raw, "nbytes", 0)
        if len(batch) == most or held > BATCH_BYTES:
            break
    return batch


def _attempt(raw: Any, listing: Listing, request: Request) -> Decoded | str:
    if listing.columns:
        values = np.asarray(raw, np.float32) + np.float32(0)  # -0.0 and 0.0 should hash alike
        finite = np.isfinite(values)
        if not finite.all():
            return f"has no finite number in column {listing.columns[int(finite.argmin())]!r}"
        return Decoded(values.reshape(1, 1, -1), True, lot_of(values) if request.lots else 0)
    try:
        scale = Scale(request.pixel_range)
        pixels, native = decode(raw, request.shape, scale)
        # A lot is drawn from the picture as it decodes by itself, so that neither `size` nor other rows change it.
        return Decoded(pixels, native, lot_of(decode(raw, None)[0]) if request.lots else 0, scale.extremes)
    except UnusableError as error:
        return str(error)


def _conform(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if pixels.shape[:2] != shape[:2]:
        pixels, _ = decode(pixels, (shape[0], shape[1]))
    if pixels.shape[2] > shape[2]:
        return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
    return pixels if pixels.shape[2] == shape[2] else pixels.repeat(shape[2], axis=2)
