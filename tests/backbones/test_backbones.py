import json
import shutil
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from scipy.special import softmax
from sklearn.metrics import log_loss

from evolab.backbones import frozen
from evolab.backbones.backbone import Extractor
from evolab.backbones.frozen import BackboneFeatures
from evolab.backbones.head import logistic_head
from evolab.backbones.pretraining import DEFAULT_BACKBONE, overlap
from evolab.data.rows import take
from evolab.errors import InputError, UnavailableError
from evolab.folders import cache_folder
from evolab.learners.ensembles.voting import Voting
from evolab.learners.features import Features
from evolab.learners.networks.transfer import Transfer
from evolab.nets.monitor import Monitor

MEAN, STD = [0.2, 0.4, 0.6], [0.5, 0.25, 0.4]
HEADS = [
    {"head": "logistic"},
    {"head": "paper", "epochs": 4, "learning_rate": 0.05},
    {"head": "paper", "epochs": 4, "learning_rate": 0.05, "augment": False},
    {"head": "fine_tune", "epochs": 2},
]


def saved(folder, architecture="test_resnet", seed=0, **arguments):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = timm.create_model(architecture, **arguments).eval()
    folder.mkdir(parents=True, exist_ok=True)
    save_file(network.state_dict(), folder / "model.safetensors")
    preprocessing = {"input_size": [3, 32, 32], "mean": MEAN, "std": STD, "interpolation": "bicubic"}
    preprocessing["fixed_input_size"] = "img_size" in arguments
    config = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": preprocessing}
    (folder / "config.json").write_text(json.dumps(config))
    return network


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resnet")
    saved(folder)
    return str(folder)


@pytest.fixture(scope="module")
def shades():
    """Noisy 16x16 images, red, green or blue on the whole: a random network tells them apart."""
    labels = np.arange(48) % 3
    noise = np.random.default_rng(0).integers(0, 130, (48, 16, 16, 3), dtype=np.uint8)
    return noise + 120 * np.eye(3, dtype=np.uint8)[labels][:, None, None], labels


@pytest.fixture
def extracted(monkeypatch):
    """The number of images in each call of a backbone."""
    counts, extract = [], Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda self, images: counts.append(len(images)) or extract(self, images))
    return counts


def features(name, images, size=None, device="cpu"):
    return BackboneFeatures(str(name), size, device).fit(images).transform(images)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(("architecture", "arguments"), [("test_resnet", {}), ("test_vit", {"img_size": 32})])
def test_features_are_the_networks_own_under_its_preprocessing(
    tmp_path, monkeypatch, shades, architecture, arguments, bfloat16
):
    monkeypatch.setattr(frozen, "has_bfloat16", lambda device: bfloat16)
    network, images = saved(tmp_path, architecture, **arguments), shades[0][:4]
    inputs = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    inputs = torch.nn.functional.interpolate(inputs, 32, mode="bicubic", antialias=True).clamp(0, 1)
    inputs = (inputs - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]
    with torch.no_grad():
        expected = network.forward_head(network.forward_features(inputs), pre_logits=True).numpy()
    assert relative_error(features(tmp_path, images), expected) < (0.03 if bfloat16 else 1e-5)


def test_features_do_not_depend_on_batch_cache_or_threads(resnet, shades):
    images, threads = shades[0], torch.get_num_threads()
    together = features(resnet, images)
    shutil.rmtree(cache_folder("features"))
    torch.set_num_threads(3)
    try:
        np.testing.assert_array_equal(features(resnet, images[5:6]), together[5:6])
        np.testing.assert_array_equal(features(resnet, take(images, np.arange(48)[::-1])), together[::-1])
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)


def test_folds_seeds_and_learners_share_one_extraction(resnet, shades, extracted):
    images, labels = shades
    for seed, rows in enumerate((slice(0, 30), slice(18, 48))):
        Transfer(resnet, random_state=seed).fit(images[rows], labels[rows], monitor=Monitor(images, dict)).predict(
            images
        )
    Features(resnet).fit(images).transform(images)
    assert sum(extracted) == len(images)


def test_a_cached_fit_imports_neither_torch_nor_timm(resnet, shades, tmp_path):
    images, labels = shades
    expected = Transfer(resnet, device="cpu", random_state=0).fit(images, labels).predict_proba(images)
    np.savez(tmp_path / "data.npz", images=images, labels=labels, expected=expected)
    script = """if True:
        import sys, numpy as np
        from evolab.learners.networks.transfer import Transfer
        data = np.load(sys.argv[2])
        model = Transfer(sys.argv[1], device="cpu", random_state=0).fit(data["images"], data["labels"])
        np.testing.assert_allclose(model.predict_proba(data["images"]), data["expected"], atol=1e-4)
        print(sorted({"torch", "timm"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", script, resnet, tmp_path / "data.npz"]).strip() == b"[]"


def test_other_weights_or_sizes_miss_the_cache(tmp_path, shades):
    images = shades[0][:3]
    saved(tmp_path, "test_vit", img_size=32)
    fitted = BackboneFeatures(str(tmp_path)).fit(images)
    first = fitted.transform(images)
    assert not np.allclose(features(tmp_path, images, size=48), first)
    saved(tmp_path, "test_vit", seed=1, img_size=32)
    assert not np.allclose(features(tmp_path, images), first)
    with pytest.raises(InputError, match="changed since"):
        fitted.transform(shades[0])


@pytest.mark.parametrize("kept", [0, 100, 5000])
def test_a_damaged_cache_is_rebuilt(resnet, shades, extracted, kept):
    expected = features(resnet, shades[0])
    for file in cache_folder("features").iterdir():
        file.write_bytes(file.read_bytes()[: min(kept, file.stat().st_size // 2)] + b"junk" * 2000)
    for _ in range(2):
        np.testing.assert_array_equal(features(resnet, shades[0]), expected)
    assert extracted == [48, 48]


@pytest.mark.parametrize(
    "value",
    [
        "CAST(substr(features, 1, length(features) - 4) || x'0000807f' AS BLOB)",
        "zeroblob(length(features))",
        "(SELECT features FROM features WHERE rowid = 1)",
        "CAST(features AS TEXT) || 'text'",
        "NULL",
        "7",
    ],
)
def test_altered_rows_are_extracted_again_once(resnet, shades, extracted, value):
    expected = features(resnet, shades[0])
    (file,) = cache_folder("features").glob("*.sqlite")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(f"UPDATE features SET features = {value} WHERE rowid > 43")
    for _ in range(2):
        np.testing.assert_array_equal(features(resnet, shades[0]), expected)
    assert extracted == [48, 5]


@pytest.mark.parametrize(("old", "new"), [(b"(image", b"(imagf"), (b"CREATE TABLE", b"CREATE \xffABLE")])
def test_a_cache_whose_schema_was_altered_is_rebuilt(resnet, shades, extracted, old, new):
    expected = features(resnet, shades[0])
    (file,) = cache_folder("features").glob("*.sqlite")
    file.write_bytes(file.read_bytes().replace(old, new))
    for _ in range(2):
        np.testing.assert_array_equal(features(resnet, shades[0]), expected)
    assert extracted == [48, 48]


def test_another_backbones_cache_files_are_not_believed(resnet, shades):
    expected, own = features(resnet, shades[0]), set(cache_folder("features").iterdir())
    features(resnet, shades[0], size=48)
    for other in set(cache_folder("features").iterdir()) - own:
        shutil.copy(other, next(file for file in own if file.suffix == other.suffix))
    np.testing.assert_array_equal(features(resnet, shades[0]), expected)


def test_an_altered_description_is_made_anew(resnet):
    expected = BackboneFeatures(resnet).fit().size_
    (file,) = cache_folder("features").iterdir()
    file.write_bytes(file.read_bytes().replace(b'"parameters": ', b'"parameters": 1'))
    assert BackboneFeatures(resnet).fit().size_ == expected


def test_fits_and_trials_take_bfloat16_features_and_a_models_own_predictions_float32(resnet, shades, monkeypatch):
    def precisions(call):
        used.clear()
        call()
        return set(used)

    used, cache_path = [], frozen.cache_path
    monkeypatch.setattr(frozen, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(frozen, "cache_path", lambda *key: used.extend(key[4:]) or cache_path(*key))
    (images, labels), model = shades, Voting([Transfer(resnet)], vote="weighted")
    assert precisions(lambda: model.fit(images, labels)) == {True}
    assert precisions(lambda: model.predict(images)) == {False}
    assert precisions(lambda: model.fit(images, labels, monitor=Monitor(images, dict)).predict(images)) == {True}
    assert precisions(lambda: features(resnet, images)) == {True}


def test_concurrent_writers_lose_nothing(resnet, shades, extracted):
    fitted = BackboneFeatures(resnet).fit(shades[0])
    first = fitted.transform(shades[0][:4])
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(fitted.transform, np.split(shades[0][4:], 11)))
    np.testing.assert_array_equal(fitted.transform(shades[0]), np.concatenate([first, *parts]))
    assert sum(extracted) == 48


def test_embedded_weights_need_no_file(tmp_path, shades):
    saved(tmp_path / "weights", "test_vit", img_size=32)
    grey = shades[0][:4, ..., :1]
    fitted = BackboneFeatures(str(tmp_path / "weights"), size=48).fit(grey)
    expected = fitted.transform(grey)
    fitted.embed_weights()
    shutil.rmtree(tmp_path / "weights")
    shutil.rmtree(cache_folder("features"))
    np.testing.assert_array_equal(fitted.transform(grey), expected)


def test_a_lone_file_is_known_by_its_name(resnet, tmp_path):
    def fitted(name):
        return BackboneFeatures(str(shutil.copy(f"{resnet}/model.safetensors", tmp_path / name))).fit()

    assert fitted("test_resnet.safetensors").config_["shape"] == [160, 160]
    with pytest.raises(InputError, match=r"config\.json"):
        fitted("mine.safetensors")
    with pytest.raises(InputError, match="is not a test_vit"):
        fitted("test_vit.safetensors")
    with pytest.raises(InputError, match="does not load"):
        (tmp_path / "resnet18.pt").write_text("no weights")
        BackboneFeatures(str(tmp_path / "resnet18.pt")).fit()
    with pytest.raises(UnavailableError, match="neither a weights file"):
        BackboneFeatures(str(tmp_path / "absent.pt")).fit()
    with pytest.raises(InputError, match="Did you mean 'resnet18'"):
        BackboneFeatures("resnett18").fit()


@pytest.mark.parametrize("step", ["_pretrained", "Backbone.forward"])
def test_running_out_of_memory_is_not_blamed_on_the_weights(resnet, monkeypatch, step):
    monkeypatch.setattr(f"evolab.backbones.backbone.{step}", lambda *_: torch.empty(2**55))
    with pytest.raises(RuntimeError, match="allocate"):
        BackboneFeatures(resnet).fit()


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty hub cache, and a hub that refuses connections."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/weights"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: url)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
        yield tmp_path


@pytest.mark.parametrize("offline", ["0", "1"])
def test_weights_that_cannot_be_had_are_unavailable(hub_cache, monkeypatch, offline):
    monkeypatch.setenv("EVOLAB_OFFLINE", offline)
    with pytest.raises(UnavailableError, match=r"resnet18\.a1_in1k") as raised:
        BackboneFeatures("resnet18.a1_in1k").fit()
    assert ("EVOLAB_OFFLINE" in str(raised.value)) == (offline == "1")


def test_weights_in_the_hub_cache_load_without_the_hub(hub_cache, shades):
    repository = hub_cache / "models--timm--test_resnet.r160_in1k"
    saved(repository / "snapshots" / "abc")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    local = shutil.copy(repository / "snapshots/abc/model.safetensors", hub_cache / "test_resnet.safetensors")
    by_name, by_file = (BackboneFeatures(name).fit().embed_weights() for name in ("test_resnet.r160_in1k", str(local)))
    np.testing.assert_equal(by_name.weights_, by_file.weights_)
    assert BackboneFeatures("hf-hub:timm/test_resnet.r160_in1k").fit().config_["mean"] == MEAN


@pytest.mark.parametrize("options", HEADS, ids=str)
def test_each_head_learns_repeatably_and_exports(resnet, shades, options):
    images, labels = shades
    monitor = Monitor(images[36:], lambda probabilities: {"test_loss": 1.0, "test_accuracy": 0.5})
    state = torch.get_rng_state()
    model, watched = (
        Transfer(resnet, device="cpu", random_state=0, **options).fit(images[:36], labels[:36], monitor=watcher)
        for watcher in (None, monitor)
    )
    probabilities = model.predict_proba(images[36:])
    assert model.score(images[36:], labels[36:]) > 0.9
    np.testing.assert_array_equal(watched.weight_, model.weight_)
    with torch.no_grad():
        np.testing.assert_allclose(model.torch_module()(torch.from_numpy(images[36:])), probabilities, atol=1e-4)
    assert model.activation_maps(images[:2])["early"].shape == (2, 16, 16)
    assert model.size_.parameters == model.tables_["backbone"]["parameters"][0] + 3 * (model.backbone_.width_ + 1)
    assert torch.equal(torch.get_rng_state(), state)
    if "epochs" in options:
        assert watched.tables_["training"]["epoch"][-1] == options["epochs"]
        assert watched.tables_["training"]["test_accuracy"][-1] == 0.5


def test_fine_tuning_moves_the_weights_but_not_the_batch_statistics(resnet, shades):
    before = BackboneFeatures(resnet).fit().embed_weights().weights_
    after = Transfer(resnet, head="fine_tune", epochs=1, random_state=0).fit(*shades).backbone_.weights_
    moved = {name for name in before if not np.array_equal(before[name], after[name])}
    assert "network.conv1.0.weight" in moved
    assert not any("running" in name for name in moved)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [2, 10])
def test_the_logistic_head_nears_the_true_probabilities(classes):
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(0, 0.3, (classes, 20)), np.arange(3000) % classes
    table = centres[labels] + rng.normal(size=(3000, 20))
    shifted = (50 + 7 * table).astype(np.float32)
    weight, bias = logistic_head(shifted[:1000], labels[:1000], None, 0)
    found, best = (
        log_loss(labels[1000:], softmax(logits[1000:].astype(float), axis=1))
        for logits in (shifted @ weight.T + bias, table @ centres.T - (centres**2).sum(axis=1) / 2)
    )
    assert found < 1.08 * best


def test_the_logistic_head_is_the_same_under_every_scikit_learn():
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    table = (np.eye(3, 6)[labels] + rng.normal(size=(90, 6))).astype(np.float32)
    weights = logistic_head(table, labels, None, 0).weight[:, 0]
    np.testing.assert_allclose(weights, [0.4008, -0.1754, -0.2253], atol=2e-3)


def test_copies_in_one_group_do_not_make_the_head_sure_of_noise():
    rng = np.random.default_rng(0)
    table, labels, groups = rng.normal(size=(60, 100)).astype(np.float32), np.arange(60) % 3, np.arange(120) % 60

    def confidence(given):
        weight, bias = logistic_head(table[groups], labels[groups], given, 0)
        return torch.from_numpy(rng.normal(size=(200, 100)) @ weight.T + bias).softmax(1).amax(1).mean()

    assert confidence(groups) < 0.5 < confidence(None)


@pytest.mark.parametrize(("rows", "groups"), [(3, None), (4, None), (6, np.zeros(6))])
def test_too_few_images_for_inner_folds_still_fit(resnet, shades, rows, groups):
    images, labels = shades
    assert Transfer(resnet, random_state=0).fit(images[:rows], labels[:rows], groups).score(images, labels) > 0.9


def test_overlap_warns_only_where_it_applies():
    assert "ImageNet" in overlap("resnet18.a1_in1k", "stanford_dogs")
    assert "Flowers" in overlap(DEFAULT_BACKBONE, "flowers102")
    assert overlap("/home/me/vgg16.pt", "cub").startswith("vgg16.pt may")
    for backbone, family in (("resnet18.a1_in1k", "flowers102"), (DEFAULT_BACKBONE, None), ("pixels", "cub")):
        assert overlap(backbone, family) is None


@pytest.mark.cuda
def test_cuda_features_match_the_cpus_in_any_batch(resnet, shades):
    together = features(resnet, shades[0], device="cuda")
    assert relative_error(together, features(resnet, shades[0])) < 0.03
    shutil.rmtree(cache_folder("features"))
    np.testing.assert_array_equal(features(resnet, shades[0][5:8], device="cuda"), together[5:8])


@pytest.mark.cuda
@pytest.mark.parametrize("options", HEADS, ids=str)
def test_cuda_heads_match_the_cpus(resnet, shades, options):
    on_cpu, on_cuda = (
        Transfer(resnet, dropout=0, device=device, random_state=0, **options).fit(*shades).predict_proba(shades[0])
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_cuda, on_cpu, atol=0.05)


@pytest.mark.network
def test_the_default_backbone_downloads_and_reads_224_pixels(shades):
    model = Transfer(random_state=0).fit(shades[0][:12], shades[1][:12])
    assert model.backbone_.config_["shape"] == [224, 224]
    assert model.score(shades[0][12:24], shades[1][12:24]) > 0.9
