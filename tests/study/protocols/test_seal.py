from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import evolab
from evolab.study.definition.options import Options
from evolab.study.definition.study_file import read_study
from evolab.study.identity.revisions import PARTS, SEAL
from evolab.study.inputs import load_inputs
from evolab.study.protocols.splitting import make_splits
from tests.small import write_study

REST = "[[questions]]\na = 'forest'\nb = 'stump'\nprimary = true\n[quick.data]\nper_class = 12\nsize = 8"


@pytest.fixture(autouse=True)
def photos(project):
    for row in range(90):
        add_photo(row)
    write_study(REST, data="'photos'\nsealed = 0.3")


def add_photo(row):
    Path(f"photos/{row % 3}").mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(row).integers(256, size=(20, 20, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(f"photos/{row % 3}/{row}.png")


def sides(**options):
    """The names of the images that a run uses, and of those that its confirmation tests."""
    file = read_study("s", Options(**options))
    inputs = load_inputs(file)
    explored, confirmed = (next(iter(make_splits(file.study, inputs.layout, c).values())).splits for c in (False, True))
    assert not {split.seed for split in explored} & {split.seed for split in confirmed}
    names = np.array(inputs.dataset.names)
    return set(names[np.r_[explored[0].train, explored[0].test]]), set(names[confirmed[0].test])


@pytest.mark.parametrize("options", [{"quick": True}, {"seed": 5}, {"set": ["data.size=30"]}])
def test_no_size_or_seed_uses_a_sealed_image(options):
    used, sealed = sides()
    assert (len(used | sealed), 15 < len(sealed) < 40) == (90, True)
    other_used, other_sealed = sides(**options)
    assert other_used <= used and other_sealed <= sealed


def test_adding_removing_or_relabelling_photos_moves_no_other_image():
    used, sealed = sides()
    for row in range(90, 120):
        add_photo(row)
    Image.new("L", (300, 200)).save("photos/0/0 other size.png")
    Path("photos/1/1.png").unlink()
    Path("photos/2/2.png").rename("photos/0/moved.png")
    now_used, now_sealed = sides()
    assert used - now_used | sealed - now_sealed == {"1/1.png", "2/2.png"}
    assert ("0/moved.png" in now_sealed) == ("2/2.png" in sealed)


def test_a_group_is_sealed_by_its_name_whichever_of_its_rows_are_there():
    def sealed_groups(rows):
        lines = [f"photos/{row % 3}/{row}.png,{row % 3},patient {row // 3}" for row in rows]
        Path("sheet.csv").write_text("\n".join(["path,label,group", *lines]))
        used, sealed = ({int(Path(name).stem) // 3 for name in side} for side in sides(data="sheet.csv"))
        assert not used & sealed
        return sealed

    assert sealed_groups(range(90)) == sealed_groups(range(89, 0, -2))


def test_near_copies_of_sealed_photos_are_sealed_too_and_the_report_gives_the_share(in_process):
    _, sealed = sides()
    for name in sealed:
        pixels = np.array(Image.open(f"photos/{name}"))
        pixels[0, 0] ^= 1
        Image.fromarray(pixels).save(f"photos/{name[0]}/again{name[2:]}")
    assert sides()[1] == sealed | {f"{name[0]}/again{name[2:]}" for name in sealed}
    assert f"The seal holds {2 * len(sealed) / (90 + len(sealed)):.0%} of the images" in evolab.run("s").markdown


@pytest.mark.parametrize("name", ["{0}_png.rf.{1:032x}", "patient{0}_slice{1}"])
def test_files_that_are_named_after_one_source_do_not_swell_the_seal(name):
    for row in range(90, 450):
        add_photo(row)
    for row in range(450):
        Path(f"photos/{row % 3}/{row}.png").rename(f"photos/{row % 3}/{name.format(row % 90, row)}.png")
    assert 0.15 < len(sides()[1]) / 450 < 0.45


def test_a_study_that_was_explored_under_the_old_seal_is_not_confirmed_under_the_new(in_process, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(PARTS, SEAL, 1)
        evolab.run("s")
    with pytest.raises(evolab.InputError, match="has already used images that are sealed now"):
        evolab.run("s", confirm=True)


def test_a_sealed_report_is_checked_without_its_data(cli, in_process):
    evolab.run("s")
    evolab.run("s", confirm=True)
    Path("photos").rename("gone")
    assert cli("check", "--strict")[0] == 0
