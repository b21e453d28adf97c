import shutil
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import keras_ff as ff

X, Y = np.arange(40).reshape(20, 2), np.arange(20) // 10


def test_an_npz_with_a_test_split_keeps_its_samples_with_their_labels(tmp_path):
    np.savez(
        tmp_path / "a.npz", X_train=X, y_train=Y[:, None] + 1, X_test=X[-3:], y_test=np.full(3, 2.0)
    )
    data = ff.datasets.load(tmp_path / "a.npz")
    assert data.class_names == ["1", "2"]
    assert data.y_train.tolist() == (data.x_train[:, 0] // 20).tolist() != Y.tolist()
    assert (data.x_test.tolist(), data.y_test.tolist()) == (X[-3:].tolist(), [1, 1, 1])


@pytest.mark.parametrize("y", [Y, np.eye(2)[Y], np.array(["cat", "é"])[Y], Y == 1])
def test_without_a_test_split_a_fifth_of_each_class_is_held_out(y, tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=y)
    data = ff.datasets.load(str(tmp_path / "a.npz"))
    assert sorted(data.y_test) == [0, 0, 1, 1]
    assert data.y_test.tolist() == (data.x_test[:, 0] // 20).tolist()
    assert sorted([*data.x_train[:, 0], *data.x_test[:, 0]]) == X[:, 0].tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": X}, "Found: images"),
        ({"x": X, "y": Y[1:]}, "20 samples and 19 labels"),
        ({"x": X, "y": Y / 3}, "whole numbers"),
        ({"x": X, "y": 0 * Y}, "two classes"),
        ({"x": X.astype(object), "y": Y}, "without Python objects"),
        ({"x": X, "y": Y, "x_test": X[:2], "y_test": [1, 7]}, "held-out split has the classes '7'"),
        ({"x": X, "y": Y, "x_test": X[:2, :1], "y_test": Y[:2]}, "one shape"),
        ({"x": X, "y": Y, "y_test": Y}, "must hold"),
        ({"x": X, "y": np.array([b"caf\xe9", b"tea"])[Y]}, "not UTF-8"),
    ],
)
def test_bad_archives(arrays, message, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        ff.datasets.load(tmp_path / "a.npz")


def test_missing_and_truncated_files(tmp_path):
    path = tmp_path / "a.npz"
    with pytest.raises(FileNotFoundError, match="Check the path"):
        ff.datasets.load(str(path))
    np.savez(path, x=X, y=Y)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="Cannot read"):
        ff.datasets.load(path)


@pytest.mark.parametrize(
    "keys", ["x_val y_val", "X_valid Y_valid", "x_dev y_dev", "test_images test_labels"]
)
def test_any_held_out_split_is_used(keys, tmp_path):
    held_out = dict(zip(keys.split(), (X[:3], Y[:3]), strict=True))
    np.savez(tmp_path / "a.npz", x_train=X, y_train=Y, notes=np.array([{}]), **held_out)
    data = ff.datasets.load(tmp_path / "a.npz")
    assert (len(data.x_train), data.x_test.tolist()) == (20, X[:3].tolist())


@pytest.mark.parametrize("secret", [{"y_test": np.full(3, -1)}, {"y_test": [np.nan] * 3}, {}])
def test_a_test_split_without_labels_gives_way(secret, tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y, x_test=X[:3], x_val=X[-2:], y_val=Y[-2:], **secret)
    data = ff.datasets.load(tmp_path / "a.npz")
    assert (data.class_names, data.x_test.tolist()) == (["0", "1"], X[-2:].tolist())


def test_minus_one_is_a_class_if_training_has_it(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=2 * Y - 1, x_test=X[:3], y_test=[-1] * 3)
    assert ff.datasets.load(tmp_path / "a.npz").y_test.tolist() == [0, 0, 0]


def test_byte_labels_are_text(tmp_path):
    y = np.array(["café".encode(), "猫".encode()])[Y]
    np.savez(tmp_path / "a.npz", x=X, y=y, x_test=X[:2], y_test=["猫", "Café"])
    data = ff.datasets.load(tmp_path / "a.npz")
    assert (data.class_names, data.y_test.tolist()) == (["café", "猫"], [1, 0])


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.zip", "Unpack"), ("a.tar", "Unpack"), ("a.csv", "pandas"), ("a.npy", "savez")],
)
def test_other_files_get_advice(name, message, tmp_path):
    (tmp_path / "a.csv").write_text("size,kind\n1,cat\n")
    np.save(tmp_path / "a.npy", X)
    for kind in ("zip", "tar"):
        shutil.make_archive(tmp_path / "a", kind, tmp_path, "a.csv")
    with pytest.raises(ValueError, match=message):
        ff.datasets.load(tmp_path / name)


def test_arrays_beyond_the_memory_are_refused(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((20, 10_000)), y=Y)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e6))
    with pytest.raises(ValueError, match="mmap_mode"):
        ff.datasets.load(tmp_path / "a.npz")
