from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import evolab
from evolab.study.files import read_study
from evolab.study.inputs import load_inputs
from evolab.study.options import Options
from evolab.study.protocols import Layout, make_splits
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


def test_near_copies_never_lie_on_both_sides_and_do_not_swell_the_seal():
    rng, study = np.random.default_rng(0), read_study("s").study
    lots, units = rng.integers(2**32, size=6000, dtype=np.uint32), np.arange(6000) // 6
    layout = Layout(units % 2, units, np.zeros(6000, bool), ("a", "b"), lots)
    split = make_splits(study, layout, confirm=True)["confirm"].splits[0]
    assert not set(units[split.train]) & set(units[split.test])
    assert len(set(units[split.test])) == pytest.approx(300, abs=45)
    assert lots[split.test].max() < 0.3 * 2**32 <= lots[split.train].min()


def test_a_sealed_report_is_checked_without_its_data(cli, in_process):
    evolab.run("s")
    evolab.run("s", confirm=True)
    Path("photos").rename("gone")
    assert cli("check", "--strict")[0] == 0
