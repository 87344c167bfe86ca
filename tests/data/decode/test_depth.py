import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from evolab.data.dataset import Form
from evolab.data.load import load, load_unlabelled
from evolab.models.archive import read_saved

RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def save(root, **pictures):
    for label, values in pictures.items():
        (root / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(values.round().astype(np.int32 if values.min() < 0 else np.uint16)).save(root / label / "1.tif")
    return root


@pytest.mark.parametrize(("black", "white"), [(0, 1023), (0, 4095), (0, 65535), (31000, 35080), (-1000, 3080)])
def test_one_range_serves_the_dataset_so_that_a_dark_picture_stays_dark(tmp_path, black, white):
    data = load(
        save(tmp_path / "scans", bright=black + RAMP * (white - black), dark=black + RAMP * (white - black) / 5)
    )
    assert data.pixel_range == (black, white)
    assert np.abs(data.images[..., 0] - np.array([RAMP * 255, RAMP * 51])).max() < 0.7


def test_arrays_are_scaled_like_files(tmp_path):
    values = (np.array([RAMP * 4095, RAMP * 200]).round()).astype(np.uint16)
    from_files = load(save(tmp_path / "scans", a=values[0], b=values[1]))
    assert load(values, labels=["a", "b"]).fingerprint == from_files.fingerprint


def test_twelve_bits_in_each_colour(tmp_path):
    values = (np.stack([RAMP, RAMP.T, 1 - RAMP], axis=2) * 4095).round()
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND",
    ]
    packed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    (tmp_path / "colour.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))
    assert np.array_equal(
        load_unlabelled(tmp_path / "colour.png", Form((16, 16, 3))).images[0], (values * 255 / 4095).round()
    )


def test_new_pictures_take_the_given_range_and_are_skipped_if_they_exceed_it(tmp_path):
    new = load_unlabelled(save(tmp_path / "new", dark=RAMP * 819, other=RAMP * 65535), Form((16, 16, 1), (), (0, 4095)))
    assert new.images.max() == 51
    assert [item.reason for item in new.skipped] == [
        "has values from 0 to 65535, but the model was fitted on 0 to 4095"
    ]


def test_a_lot_does_not_follow_the_datasets_range(tmp_path):
    before = load(save(tmp_path / "scans", a=RAMP * 1000, b=RAMP.T * 1000), lots=True)
    after = load(save(tmp_path / "scans", c=RAMP * 4000), lots=True)
    assert before.pixel_range != after.pixel_range
    assert before.lots.tolist() == after.lots[:2].tolist()
    assert before.lots[0] != before.lots[1]


@pytest.mark.usefixtures("project")
def test_a_model_scales_new_files_as_it_did_its_own(cli, tmp_path):
    for row in range(6):
        scans = save(tmp_path / "scans" / f"part{row}", bright=RAMP * (4000 + row), dark=RAMP * (800 + row))
    assert cli("fit", str(scans.parent), "--learner", "random_forest", "--no-auto-group", "--out", "m")[0] == 0
    assert read_saved(Path("m")).form.pixel_range == (0, 4095)
    # By their own range, these would be as bright as the brightest.
    new = save(tmp_path / "new", a=RAMP * 1000, unwanted=RAMP * 900)
    status, printed = cli("predict", "m", str(new), "--exclude", "unwanted")
    assert (status, "a/1.tif,dark" in printed, "unwanted" in printed) == (0, True, False)


def test_a_model_of_format_1_keeps_the_full_range():
    file = Path(__file__).parents[2] / "formats/1/models/random_forest.pixels.evolab"
    assert read_saved(file).form.pixel_range == (0, 65535)
