import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from evolab.data.decode.pixels import decode, readable_formats
from evolab.data.source import UnusableError


def saved(image, kind, **options):
    readable_formats()
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def distance(pixels, expected):
    return np.abs(pixels.squeeze().astype(int) - np.asarray(expected)).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_upright(picture, kind, orientation):
    stored = picture(0, (64, 48))
    stored.getexif()[274] = orientation
    file = saved(stored, kind, exif=stored.getexif().tobytes(), **({} if kind == "TIFF" else {"quality": 95}))
    upright = ImageOps.exif_transpose(stored)
    pixels, native = decode(file, None)
    assert native
    assert distance(pixels, upright) < 5
    assert distance(decode(file, (12, 20))[0], upright.resize((20, 12), Image.Resampling.BILINEAR)) < 6


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "GIF"), ("1", "PNG")])
def test_colour_modes_keep_their_look(picture, mode, kind):
    stored = picture(0).convert(mode)
    assert (
        distance(
            decode(saved(stored, kind, quality=95) if kind == "JPEG" else saved(stored, kind), None)[0],
            stored.convert("L" if mode == "1" else "RGB"),
        )
        < 3
    )


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled(picture, kind):
    grey = np.asarray(picture(0).convert("L"))
    assert distance(decode(saved(Image.fromarray(grey.astype(np.uint16) * 257), kind), None)[0], grey) == 0


@pytest.mark.parametrize(("mode", "options"), [("RGBA", {}), ("LA", {}), ("P", {"transparency": 0})])
def test_transparency_lies_on_white(mode, options):
    assert (decode(saved(Image.new(mode, (4, 4)), "PNG", **options), None)[0] == 255).all()


def test_an_embedded_profile_is_applied_and_a_broken_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "xBGR".encode("utf-16-be"))
    red = Image.new("RGB", (4, 4), "red")
    assert distance(decode(saved(red, "PNG", icc_profile=swapped), None)[0], Image.new("RGB", (4, 4), "blue")) < 2
    assert distance(decode(saved(red, "PNG", icc_profile=b"junk"), None)[0], red) == 0


def test_fast_jpeg_decoding_matches_the_plain_way(picture):
    file = saved(picture(0, (1003, 757)), "JPEG", quality=90)
    plain = Image.open(io.BytesIO(file)).resize((32, 32), Image.Resampling.BILINEAR)
    assert distance(decode(file, (32, 32))[0], plain) < 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF", "BMP"])
def test_a_cut_file_is_unusable(picture, kind):
    file = saved(picture(0, (128, 96)), kind)
    with pytest.raises(UnusableError, match="damaged"):
        decode(file[: len(file) * 2 // 3], None)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 100_000])
def test_too_many_pixels_are_refused_from_the_header(picture, side):
    file = saved(picture(0), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + file[24:29]
    with pytest.raises(UnusableError, match="150,000,000 pixels"):
        decode(file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:], None)


def test_formats_that_run_another_program_are_not_opened(picture):
    with pytest.raises(UnusableError, match="known format"):
        decode(saved(picture(0), "EPS"), None)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("block", [bytes(40), b"II*\0", b"MM\0*\xff\xff\xff\xff", b"no metadata at all"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_picture_with_a_broken_exif_block_is_read_as_stored(picture, kind, block):
    assert distance(decode(saved(picture(0), kind, exif=b"Exif\0\0" + block, quality=95), None)[0], picture(0)) < 5


def test_dicom_and_many_bands_are_named_as_the_cause(picture):
    with pytest.raises(UnusableError, match="is a DICOM file"):
        decode(bytes(128) + b"DICM" + bytes(100), None)
    three_bands = struct.pack("<HHIH", 277, 3, 1, 3)
    with pytest.raises(UnusableError, match="has 13 bands"):
        decode(saved(picture(0), "TIFF").replace(three_bands, struct.pack("<HHIH", 277, 3, 1, 13)), None)
