"""One picture, in any format, as the 8-bit pixels that a person sees."""

import errno
import io
import logging
import threading
from contextlib import nullcontext, suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, TiffImagePlugin, UnidentifiedImageError

from evolab.data.decode.depth import Scale, with_deep_colour
from evolab.data.source import UnusableError
from evolab.errors import is_out_of_memory

MAX_PIXELS = 150_000_000
MAX_NATIVE_SIDE = 224
# Not every format that Pillow knows: some, such as EPS, are decoded by running another program.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "HEIF", "AVIF", "JPEG2000")
_TOO_LARGE = f"has more than {MAX_PIXELS:,} pixels"
_LASTING_ERRORS = (None, errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.EINVAL, errno.ELOOP)
_one_huge_picture = threading.Lock()


def decode(raw: Any, shape: tuple[int, int] | None, scale: Scale | None = None) -> tuple[np.ndarray, bool]:
    """uint8 (H, W, C), with one channel if the picture is grey, and whether that is its own size.

    Without a `shape`, a small picture keeps its size and a large one becomes MAX_NATIVE_SIDE square.
    """
    scale = scale or Scale()
    if isinstance(raw, np.ndarray):
        raw = raw if raw.dtype == np.uint8 else scale.to_bytes(raw)
        if raw.shape[2] in (1, 3) and _target(raw.shape[:2], shape) == raw.shape[:2]:
            return _fewest_channels(raw), True
        return _as_seen(Image.fromarray(raw[..., 0] if raw.shape[2] == 1 else raw), shape, scale)
    try:
        if isinstance(raw, Image.Image):
            return _as_seen(raw, shape, scale)
        raw = raw() if callable(raw) else raw
        if raw is None:
            raise UnusableError("has no path")
        if not isinstance(raw, bytes) and not Path(raw).is_file():  # opening a pipe would wait for ever
            raise UnusableError("is not a regular file" if Path(raw).exists() else "does not exist")
        with _open(raw) as picture:
            _refuse_too_large(picture)
            return _as_seen(with_deep_colour(partial(_open, raw), picture, scale), shape, scale)
    except UnusableError:
        raise
    except Image.DecompressionBombError:
        raise UnusableError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise UnusableError(_why_unknown(raw)) from None
    except Exception as error:  # decoders raise nearly every type of error on damaged files
        if is_out_of_memory(error):
            raise MemoryError from error
        if isinstance(error, OSError) and error.errno not in _LASTING_ERRORS:
            raise  # a failing disk says nothing about the file, and must not be cached as if it did
        raise UnusableError(
            "may not be read" if isinstance(error, PermissionError) else "is damaged or cut short"
        ) from None


@cache
def readable_formats() -> tuple[str, ...]:
    """Register Pillow's plug-ins, and return those of `FORMATS` that it can open."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.init()
    logging.getLogger("PIL").addHandler(logging.NullHandler())  # or it prints a line for each file that it refuses
    return tuple(name for name in FORMATS if name in Image.OPEN)


def _open(raw: Any) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(raw) if isinstance(raw, bytes) else raw, formats=readable_formats())


def _why_unknown(raw: Any) -> str:
    with io.BytesIO(raw) if isinstance(raw, bytes) else Path(raw).open("rb") as stream:
        start = stream.read(132)
        if start[128:] == b"DICM":
            return "is a DICOM file, which evolab does not read: convert it to a 16-bit PNG or TIFF"
        if start.startswith(tuple(TiffImagePlugin.PREFIXES)):
            with suppress(Exception):  # a damaged directory raises nearly every type of error
                tags = TiffImagePlugin.ImageFileDirectory_v2(start[: 16 if start[2] == 43 else 8])  # 43 is BigTIFF
                stream.seek(tags.next)
                tags.load(stream)
                if (bands := tags[TiffImagePlugin.SAMPLESPERPIXEL]) > 1:
                    return f"has {bands} bands that are not ordinary colours: save one or three as a PNG file"
    return "is not an image in a known format, or its header is damaged"


def _refuse_too_large(picture: Image.Image) -> None:
    if picture.width * picture.height > MAX_PIXELS:
        raise UnusableError(_TOO_LARGE)


def _orientation(picture: Image.Image) -> int:
    """Viewers, too, show a picture as it is stored if its EXIF block makes no sense."""
    try:
        orientation = picture.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # the parser raises nearly every type of error
        return 1
    return int(orientation) if isinstance(orientation, int) and orientation in range(1, 9) else 1


def _target(own: tuple[int, ...], shape: tuple[int, int] | None) -> tuple[int, ...]:
    return shape or (own if max(own) <= MAX_NATIVE_SIDE else (MAX_NATIVE_SIDE, MAX_NATIVE_SIDE))


def _as_seen(picture: Image.Image, shape: tuple[int, int] | None, scale: Scale) -> tuple[np.ndarray, bool]:
    _refuse_too_large(picture)
    own = picture.size
    # A JPEG decodes far faster at a fraction of its size; the margin leaves the last step to a proper filter.
    least = max(_target(own, shape)) * 3 // 2
    drafted = picture.draft(None, (least, least)) if picture.format in ("JPEG", "MPO") else None
    with _one_huge_picture if picture.width * picture.height > 30_000_000 else nullcontext():
        picture.load()
        own = own if drafted else picture.size  # a TIFF turns itself upright as it loads
        orientation = _orientation(picture)
        sideways = orientation in (5, 6, 7, 8)
        height, width = _target(own if sideways else own[::-1], shape)
        size = (height, width) if sideways else (width, height)
        small = _opaque(picture, scale).resize(size, Image.Resampling.BILINEAR, drafted[1] if drafted else None, 3.0)
    if profile := picture.info.get("icc_profile"):
        transform = _to_srgb(profile, small.mode)
        small = transform.apply(small) if transform else small
    if orientation != 1:
        small.info = {}
        small.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(small, in_place=True)
    pixels = np.asarray(small.convert("RGB") if small.mode == "CMYK" else small)
    return _fewest_channels(pixels.reshape(height, width, -1)), size == own


def _opaque(picture: Image.Image, scale: Scale) -> Image.Image:
    """In mode L, RGB or CMYK, with white behind anything transparent."""
    if picture.mode.startswith("I"):  # Pillow's own conversion clips these at 255
        return Image.fromarray(scale.to_bytes(np.asarray(picture)))
    if picture.mode == "F":
        values = np.asarray(picture)
        if not 0 <= values.min() <= values.max() <= 1:
            raise UnusableError("has values outside 0 to 1, so its scale is unknown")
        return Image.fromarray((values * 255).round().astype(np.uint8))
    if picture.has_transparency_data:
        picture = picture if picture.mode == "RGBA" else picture.convert("RGBA")
        page = Image.new("RGB", picture.size, "white")
        page.paste(picture, mask=picture)
        return page
    return picture if picture.mode in ("L", "RGB", "CMYK") else picture.convert("RGB")


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "L" or "sRGB" in ImageCms.getProfileDescription(own):
            return None
        return ImageCms.buildTransform(own, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError):
        return None  # viewers, too, ignore a profile that does not fit


def _fewest_channels(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] == 1:
        return pixels
    red, green, blue = pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist()  # settles most photos at once
    return pixels[..., :1] if red == green == blue and (pixels[..., 1:] == pixels[..., :1]).all() else pixels
