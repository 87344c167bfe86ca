import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from evolab.data.audit import parallel
from evolab.data.audit.findings import audit
from evolab.data.audit.links import components, rows_sharing
from evolab.data.audit.scenes import neighbours
from evolab.data.audit.scenes.related import find_scenes
from evolab.data.load import load

SIDE = 96
CHANGES = {
    "mirror": ImageOps.mirror,
    "right angle": lambda photo: photo.rotate(90),
    "slight turn": lambda photo: photo.rotate(10, Image.Resampling.BILINEAR),
    "any turn, mirrored": lambda photo: ImageOps.mirror(photo).rotate(130, Image.Resampling.BILINEAR),
    "crop": lambda photo: photo.resize(photo.size, box=tuple(photo.width * np.array([0.05, 0.25, 0.78, 0.98]))),
    "light": lambda photo: ImageEnhance.Brightness(photo).enhance(1.3),
}


def scene(seed, side=SIDE):
    """Random colours with detail at several scales, as a photo has."""
    rng = np.random.default_rng(seed)
    layers = [Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8)) for cells in (5, 14, 32)]
    mean = np.mean([layer.resize((side, side), Image.Resampling.BICUBIC) for layer in layers], axis=0)
    return Image.fromarray((2 * mean - 128).clip(0, 255).astype(np.uint8))


def before_backdrop(backdrop, seed):
    photo = scene(backdrop)
    photo.paste(scene(seed).crop((0, 0, 40, 40)), np.random.default_rng(seed).integers(16, 40, 2).tolist())
    return photo


def groups(photos, labels=None):
    labels = np.arange(len(photos)) % 3 if labels is None else np.array(labels)
    return rows_sharing(components([find_scenes(np.stack(photos), labels).links], len(photos)))


def test_each_kind_of_altered_copy_is_tied_to_its_photo_alone():
    photos = [scene(seed) for seed in range(20)]
    copies = [change(photo) for photo, change in zip(photos, CHANGES.values(), strict=False)]
    assert groups(photos + copies) == tuple((row, 20 + row) for row in range(len(CHANGES)))


def test_small_copies_are_tied_and_other_clothes_are_not():
    data = load("fashion_sample")
    clothes = [Image.fromarray(image[..., 0]) for image in data.images[:600]]
    copies = [CHANGES["slight turn"](ImageOps.mirror(photo)) for photo in clothes[:50]]
    found = groups([np.asarray(photo)[..., None] for photo in clothes + copies])
    planted = {(row, 600 + row) for row in range(50)}
    assert len(planted.intersection(found)) >= 45
    assert len(set(found) - planted) <= 2


def test_objects_before_one_backdrop_stay_apart_but_their_copies_do_not():
    photos = [before_backdrop(0, seed) for seed in range(1, 41)]
    assert groups([*photos, CHANGES["light"](photos[0]), CHANGES["mirror"](photos[1])]) == ((0, 40), (1, 41))


def test_a_backdrop_that_few_images_of_several_classes_share_ties_nothing():
    photos = [before_backdrop(0, seed) for seed in range(1, 11)] + [scene(seed) for seed in range(100, 210)]
    assert groups(photos) == ()


def shot(thing, take, backdrop=0, turn=20):
    """One of several photos of a thing, from a camera that shakes and flickers."""
    rng, photo = np.random.default_rng([thing, take]), scene(backdrop, 160)
    cut = scene(1000 + thing, 128).crop((0, 0, 64, 64)).convert("RGBA")
    cut = cut.rotate(rng.uniform(-turn, turn), Image.Resampling.BILINEAR, expand=True)
    photo.paste(cut, (40 + rng.integers(-turn, turn + 1, 2)).tolist(), cut)
    pixels = np.roll(photo, rng.integers(-2, 3, 2), (0, 1)) * rng.uniform(0.9, 1.1)
    return (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def runs(count, length):
    return tuple(map(tuple, np.arange(count * length).reshape(count, length).tolist()))


@pytest.mark.parametrize(("backdrops", "turn"), [(1, 20), (1, 3), (3, 20)])
def test_shots_of_one_object_before_a_shared_backdrop_are_one_group(backdrops, turn):
    photos = [shot(thing, take, thing % backdrops, turn) for thing in range(18) for take in range(4)]
    assert groups(photos, np.arange(72) // 4 % 2) == runs(18, 4)


@pytest.mark.parametrize("turn", [0, 20])
def test_single_shots_before_a_shaking_camera_stay_apart(turn):
    assert groups([shot(thing, 0, turn=turn) for thing in range(60)]) == ()


def test_an_object_that_fills_its_class_is_the_look_of_that_class():
    photos = [shot(thing, take) for thing in range(2) for take in range(30)]
    assert max(map(len, groups(photos, np.arange(60) // 30)), default=0) < 15


def test_clips_whose_label_changes_halfway_are_one_group_each():
    frames = [before_backdrop(clip, 100 + 12 * clip + frame) for clip in range(8) for frame in range(12)]
    assert groups(frames, np.arange(96) // 6 % 2) == runs(8, 12)


def test_a_lone_clip_with_a_few_frames_of_another_label_is_one_group():
    photos = [before_backdrop(0, seed) for seed in range(1, 13)] + [scene(seed) for seed in range(100, 190)]
    assert groups(photos, [0] * 9 + [1] * 3 + [0, 1] * 45) == runs(1, 12)


def test_a_frame_and_a_watermark_tie_nothing():
    photos = [scene(seed) for seed in range(30)]
    for photo in photos:
        pen = ImageDraw.Draw(photo)
        pen.rectangle((0, 0, SIDE, SIDE), outline="black", width=10)
        pen.text((12, 50), "STOCK", "white", font_size=22, stroke_width=1)
    assert groups(photos) == ()


def test_the_frames_of_a_video_are_one_group():
    frames = [before_backdrop(video, 100 + frame) for video in range(4) for frame in range(15)]
    videos = np.arange(60).reshape(4, 15)
    assert groups(frames, np.arange(60) // 30) == tuple(map(tuple, videos.tolist()))


@pytest.mark.parametrize("shape", [(2, 64, 64, 3), (3, 64, 80, 1), (9, 16, 16, 3), (9, 8, 300, 1)])
def test_blank_and_tiny_data_ties_nothing(shape):
    images = np.zeros(shape, np.uint8) + np.arange(shape[0], dtype=np.uint8)[:, None, None, None]
    assert len(find_scenes(images, np.arange(shape[0]) % 2).links) == 0


def test_the_groups_do_not_depend_on_the_number_of_cores(monkeypatch):
    data, found = load("fashion_sample"), []
    images = np.concatenate([data.images[:800], np.roll(data.images[:200], 1, axis=2)])
    for cores in (1, 3):
        monkeypatch.setattr(parallel, "cores", lambda cores=cores: cores)
        found.append(find_scenes(images, data.labels[:1000]).links.tolist())
    assert len(found[0]) > 150
    assert found[0] == found[1]


def test_the_trees_find_the_neighbours_that_comparing_all_pairs_finds():
    rng = np.random.default_rng(0)
    points = neighbours.quantised(rng.normal(size=(2000, 2, 6)))
    products = np.einsum("id,jvd->ijv", points[:, 0].astype(int), points.astype(int)).max(axis=2)
    np.fill_diagonal(products, -(10**6))
    found, _ = neighbours.nearest(points, 3, trees=20)
    exact = np.sort(products, axis=1)[:, :-4:-1]
    assert (np.take_along_axis(products, found, axis=1) == exact).mean() > 0.95


@pytest.mark.parametrize("size", [None, 8])
def test_the_audit_reports_related_photos_at_any_size(tmp_path, size):
    photos = {f"{split}/{n % 2}/{n}.png": scene(n, 240) for n, split in enumerate(["train"] * 8 + ["test"] * 4)}
    photos["test/0/crop.png"] = CHANGES["crop"](photos["train/0/0.png"])
    photos["train/1/same.png"] = photos["train/1/1.png"]
    for name, photo in photos.items():
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        photo.save(tmp_path / "photos" / name)
    data = load(tmp_path / "photos", size)
    found = audit(data)
    (related,) = found.related
    assert [{data.names[row] for row in rows} for rows in related.sets] == [{"train/0/0.png", "test/0/crop.png"}]
    assert [data.names[row] for row in found.leaked] == ["test/0/crop.png"]
    assert len(set(found.units.tolist())) == 12
    plain = audit(load(tmp_path / "photos", size, auto_group=False))
    assert (plain.related, plain.units.tolist()) == ((), found.copies.tolist())


def test_a_small_size_does_not_hide_shots_before_a_backdrop(tmp_path):
    for thing, take in np.ndindex(12, 3):
        (tmp_path / str(thing % 2)).mkdir(exist_ok=True)
        Image.fromarray(shot(thing, take)).save(tmp_path / str(thing % 2) / f"{3 * thing + take:02}.png")
    assert rows_sharing(audit(load(tmp_path, 16)).units) == runs(12, 3)
