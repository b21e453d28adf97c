"""Sets of tensorflow-datasets, prepared here. No test asks a server."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import keras_ff as ff

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def tfds(monkeypatch):
    import tensorflow_datasets as tfds

    # Otherwise it would ask Google Cloud Storage about the data set.
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    return tfds


@pytest.fixture
def prepare(tfds, tmp_path):
    """Writes a set whose splits are lists of samples, and returns a function that loads it."""

    def prepare(features, splits, keys=None):
        class Local(tfds.core.GeneratorBasedBuilder, skip_registration=True):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                described = tfds.features.FeaturesDict(features)
                return tfds.core.DatasetInfo(builder=self, features=described, supervised_keys=keys)

            def _split_generators(self, manager):
                return {name: self._generate_examples(rows) for name, rows in splits.items()}

            def _generate_examples(self, rows):
                return enumerate(dict(zip(features, row, strict=True)) for row in rows)

        Local(data_dir=tmp_path).download_and_prepare()
        return lambda **more: ff.datasets.load("local", data_dir=tmp_path, download=False, **more)

    return prepare


def test_a_set_of_one_shape_as_arrays_and_as_a_stream(tfds, prepare, tmp_path):
    digits = load_digits()
    images = digits.images.astype("uint8")[..., None]
    features = {
        "image": tfds.features.Tensor(shape=(8, 8, 1), dtype=np.uint8),
        "label": tfds.features.ClassLabel(names=list("abcdefghij")),
    }
    rows = list(zip(images, digits.target, strict=True))
    load = prepare(features, {"train": rows[:80], "test": rows[80:100]}, ("image", "label"))
    # As it comes, without `.batch`.
    stream = tfds.load("local", split="train", as_supervised=True, data_dir=tmp_path)
    model = ff.FFClassifier([ff.layers.FFDense(64)], 10)
    model.compile(metrics=["accuracy"])
    model.fit(stream, batch_size=16, epochs=6, shuffle=False, verbose=0)
    assert model.steps_done.numpy() == 30
    assert model.evaluate(stream, verbose=0)[1] > 0.8
    assert model.predict(stream, verbose=0).shape == (80, 10)
    data = load()
    assert (data.x_train.shape, data.class_names[1]) == ((80, 8, 8, 1), "b")
    assert sorted(zip(data.y_test, data.x_test.sum(axis=(1, 2, 3)), strict=True)) == sorted(
        zip(digits.target[80:100], images[80:100].sum(axis=(1, 2, 3)), strict=True)
    )


def test_images_of_many_sizes_with_secret_and_unused_splits(tfds, prepare):
    def photos(sides, labels):
        return [
            (np.full((side, 2 * side, 3), 100 + 50 * label, "uint8"), label)
            for side, label in zip(sides, labels, strict=True)
        ]

    features = {"photo": tfds.features.Image(), "kind": tfds.features.ClassLabel(names=["a", "b"])}
    splits = {
        "train": photos([4, 6, 8, 9, 30, 7], [0, 1] * 3),
        "dev": photos([8, 50, 20], [1, 0, 1]),
        "test": photos([5, 5], [-1, -1]),
        "extra": [(np.zeros((3, 3, 3), "uint8"), 0)],
    }
    load = prepare(features, splits)
    data = load()
    assert (data.x_train.shape, data.x_test.shape) == ((6, 8, 16, 3), (3, 8, 16, 3))
    for x, y in (data[:2], data[2:4]):
        assert (100 + 50 * y == x.T).all()
    assert load(split=["train", "extra"], image_size=5).x_test.shape == (1, 5, 5, 3)
    assert [len(part) for part in load(split="train")[:4]] == [4, 4, 2, 2]
    with pytest.raises(ValueError, match="no samples with labels"):
        load(split="test")


def test_only_a_test_split_with_plain_labels_and_a_dict_of_features(prepare):
    features = {"row": {"a": np.float32, "b": np.int64}, "score": np.int64}
    rows = [({"a": i / 2, "b": i}, 3 + 4 * (i % 2)) for i in range(10)]
    data = prepare(features, {"test": rows}, ("row", "score"))()
    assert (data.class_names, data.x_train.shape) == (["3", "7"], (8, 2))
    assert (data.x_train[:, 1] % 2 == data.y_train).all()
    assert (data.x_train[:, 1] == 2 * data.x_train[:, 0]).all()


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"text": np.str_, "label": np.int64}, "'text' holds text"),
        ({"a": np.str_, "b": np.int64}, "'a', 'b'"),
    ],
)
def test_sets_of_other_kinds_are_explained(features, message, prepare):
    with pytest.raises(ValueError, match=message):
        prepare(features, {"train": [("yes", 0), ("no", 1)]})()


@pytest.mark.parametrize("source", ["data/cats", "data.zip", "my photos", "mnist/cats", "C:\\cats"])
def test_a_mistyped_path_is_not_looked_up(source, tfds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tfds, "load", None)
    (tmp_path / "mnist").mkdir()
    with pytest.raises(FileNotFoundError, match="Check the path"):
        ff.datasets.load(source)
