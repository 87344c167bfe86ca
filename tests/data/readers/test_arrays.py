import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evolab.data.dataset import Form
from evolab.data.load import load, load_unlabelled
from evolab.errors import InputError


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x / 255,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x.transpose(0, 3, 1, 2),
        list,
    ],
)
def test_arrays_in_any_convention_give_the_same_pixels(stripes, convert):
    images, labels = stripes
    data = load(convert(images), labels=labels)
    assert np.array_equal(data.images, images)
    assert np.array_equal(data.labels, labels)


def test_a_pair_with_one_hot_labels_keeps_its_stored_order(stripes):
    images, labels = stripes
    data = load((images[..., 0], np.eye(3)[labels]), per_class=2)
    assert (data.names, data.classes) == (tuple("012345"), ("0", "1", "2"))
    assert np.array_equal(data.images, images[:6, ..., :1])


@pytest.mark.parametrize(
    ("samples", "labels", "message"),
    [
        (np.zeros((4, 8, 8)), None, "needs its labels"),
        (np.zeros((4, 8, 8)), [0, 1], "4 samples"),
        (np.full((2, 8, 8), -1.5), [0, 1], "without normalisation"),
        (np.full((2, 8, 8), np.nan), [0, 1], "nan"),
        (np.zeros((2, 8, 8, 7)), [0, 1], "channels"),
        (np.zeros(2), [0, 1], "shape"),
        (7, None, "Cannot load"),
    ],
)
def test_unusable_arrays_get_a_message(samples, labels, message):
    with pytest.raises(InputError, match=message):
        load(samples, labels=labels)


def test_torch_datasets(stripes, pets):
    import torch
    from torchvision.datasets import ImageFolder

    images, labels = stripes
    tensors = torch.utils.data.TensorDataset(torch.tensor(images).permute(0, 3, 1, 2) / 255, torch.tensor(labels))
    assert load(tensors).fingerprint == load(stripes).fingerprint
    assert load(ImageFolder(pets), 16).fingerprint == load(pets, 16).fingerprint


def test_npz_with_splits_and_class_names(stripes, tmp_path):
    images, labels = stripes
    parts = {"x_test": images[40:], "y_test": labels[40:, None], "X_train": images[:40], "train_labels": labels[:40]}
    np.savez_compressed(tmp_path / "set.npz", classes=["top", "middle", "low"], **parts)
    data = load(tmp_path / "set.npz")
    assert np.array_equal(data.images, images)
    assert np.array_equal(data.labels, labels)
    assert (data.classes, data.split.tolist()) == (("top", "middle", "low"), ["train"] * 40 + ["test"] * 20)


def test_npz_without_labels_serves_only_prediction(stripes, tmp_path):
    np.savez(tmp_path / "new.npz", images=stripes[0])
    assert np.array_equal(load_unlabelled(tmp_path / "new.npz", Form((16, 16, 3))).images, stripes[0])
    with pytest.raises(InputError, match="Name the arrays"):
        load(tmp_path / "new.npz")


def test_pickles_in_npz_are_not_loaded(tmp_path):
    np.savez(tmp_path / "set.npz", images=np.zeros((2, 4, 4)), labels=np.array([{}, {}]))
    with pytest.raises(InputError, match="Python objects"):
        load(tmp_path / "set.npz")


def test_hugging_face_shards(tmp_path, picture):
    def cell(seed):
        file = io.BytesIO()
        picture(seed).save(file, "PNG")
        return {"bytes": None if seed == 1 else file.getvalue(), "path": None}

    root = tmp_path / "flowers102-subset"
    (root / "data").mkdir(parents=True)
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["rose", "iris"]}}}})}
    for name, seeds, labels in (("train", range(70), [1] * 68 + [0, 0]), ("test", [70, 71], [-1, 0])):
        table = pa.table({"image": list(map(cell, seeds)), "label": labels}, metadata=about)
        pq.write_table(table, root / f"data/{name}-00000-of-00001.parquet", row_group_size=30)
    data = load(root, per_class=2)
    assert (data.classes, data.labels.tolist(), data.family) == (("rose", "iris"), [1, 1, 0, 0, 0], "flowers102")
    assert data.split.tolist() == ["train"] * 4 + ["test"]
    assert np.array_equal(data.images, [picture(seed) for seed in (0, 2, 68, 69, 71)])
    assert len(data.skipped) == 2
    assert len(load_unlabelled(root, Form((8, 8, 3))).names) == 71


def test_parquet_feature_table(tmp_path):
    columns = {"id": [5, 6, 7], "a": [1, 2, None], "b": [0.5, 1.5, 2.5], "note": list("xyz"), "class": list("pqq")}
    pq.write_table(pa.table(columns), tmp_path / "table.parquet")
    data = load(tmp_path / "table.parquet")
    assert (data.columns, data.images.tolist()) == (("a", "b"), [[1, 0.5], [2, 1.5]])
    assert [item.name for item in data.skipped] == ["column note", "table/2"]
