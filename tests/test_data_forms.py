"""Data as people have it trains the model that clean arrays train."""

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, assert_same, blobs, classifier, dense, fit, values
from PIL import Image
from scipy import sparse

import keras_ff as ff
from keras_ff.training.prediction import batch_size_for

RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.integers(0, 256, (12, 32, 32, 3), "uint8"), np.repeat([0, 1, 2], 4)


def trained(*data, **options):
    keras.utils.set_random_seed(0)
    model = ff.FFClassifier(dense(8), 3, seed=0)
    model.compile(keras.optimizers.SGD(0.1), metrics=["accuracy"])
    fit(model, *data, **options)
    return [weight.ravel() for weight in values(model.trainable_weights)]


@pytest.fixture(scope="module")
def clean():
    """The batches are sorted by class, so each lacks two."""
    return trained(IMAGES.astype("float32"), LABELS, batch_size=4)


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return IMAGES[4 * index : 4 * index + 4], LABELS[4 * index : 4 * index + 4]


def memory_map(folder):
    np.save(folder / "x.npy", IMAGES)
    return np.load(folder / "x.npy", mmap_mode="r"), LABELS[:, None].astype("uint8")


def torch_loader(folder):
    torch = pytest.importorskip("torch")
    samples = torch.utils.data.TensorDataset(torch.tensor(IMAGES), torch.tensor(LABELS))
    return [torch.utils.data.DataLoader(samples, batch_size=4)]


def directory(folder):
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{index:02}.png")
    options = {"batch_size": 4, "image_size": (32, 32), "shuffle": False}
    return [keras.utils.image_dataset_from_directory(folder, label_mode="categorical", **options)]


FORMS = {
    "memory map": memory_map,
    "big-endian": lambda _: (IMAGES.astype(">f8"), LABELS.astype(">i2")),
    "long double": lambda _: (IMAGES.astype("longdouble"), LABELS),
    "half, column-major": lambda _: (np.asfortranarray(IMAGES, "float16"), LABELS),
    "sparse": lambda _: (sparse.csr_array(IMAGES.reshape(12, -1)), pd.Categorical(LABELS)),
    "tensors": lambda _: [*map(keras.ops.convert_to_tensor, (IMAGES, LABELS))],
    "PyDataset": lambda _: [Batches()],
    "torch loader": torch_loader,
    "directory": directory,
}


@pytest.mark.parametrize("form", FORMS)
def test_it_trains_as_clean_arrays_do(form, clean, tmp_path):
    assert_same(trained(*FORMS[form](tmp_path), batch_size=4), clean, 1e-4)


def test_one_feature_in_batches_of_one():
    x = np.random.default_rng(0).uniform(1000, 1010, 150)
    model = ff.FFClassifier(dense(32), 2)
    model.compile(metrics=["accuracy"])
    fit(model, x, x > 1005, batch_size=1, epochs=2)
    assert accuracy(model, x, x > 1005) > 0.9


def test_hundreds_of_classes():
    model = classifier(lambda: dense(64), classes=200, features=32)
    fit(model, *blobs(2000, 32, 200), epochs=6, batch_size=50)
    assert accuracy(model, *blobs(200, 32, 200, seed=1)) > 0.9


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": pd.DataFrame({"size": [1, 2], "colour": ["red", "blue"]})}, "get_dummies"),
        ({"x": pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [True, False]})}, "index 1"),
        ({"sample_weight": [1, -1]}, "none below 0"),
        ({"sample_weight": [1, 1, 1]}, "same number of samples"),
        ({"validation_split": 0.9}, "leaves none"),
    ],
)
def test_bad_tables(data, message):
    with pytest.raises(ValueError, match=message):
        fit(classifier(features=2), **{"x": np.eye(2), "y": [0, 1], **data})


@pytest.mark.skipif(keras.config.backend() != "jax", reason="the quickest at many small steps")
@pytest.mark.parametrize("kind", [ff.FFClassifier, ff.SinglePassClassifier])
def test_long_training_does_not_collapse(kind):
    data, model = ff.datasets.load("digits"), kind(dense(64, 64, 64), 10)
    model.compile()
    alone = []
    for epochs in (10, 290):
        model.fit(data.x_train, data.y_train, epochs=epochs, verbose=0)
        chosen = model.predict_goodness(data.x_test).argmax(axis=2)
        alone.append((chosen == data.y_test[:, None]).mean(axis=0))
        assert accuracy(model, data.x_test, data.y_test) > 0.95
    assert (alone[1] > alone[0] - 0.05).all()


def test_one_model_takes_flat_and_shaped_samples_and_any_form_of_labels():
    x, model = IMAGES[:, :4, :4, 0], ff.FFClassifier(dense(4), 3)
    model.compile(keras.optimizers.SGD(0.0), metrics=["accuracy"])
    found = []
    for form, y in [(x, LABELS), (x.reshape(12, 16), np.eye(3)[LABELS]), (x[..., None], LABELS)]:
        fit(model, form, y)
        found.append([*model.evaluate(form, y, verbose=0), model.predict(form, verbose=0)])
    assert_same(found[1] + found[2], found[0] * 2, 1e-4)


def test_bfloat16_arrays(clean):
    import ml_dtypes

    assert_same(trained(IMAGES.astype(ml_dtypes.bfloat16), LABELS, batch_size=4), clean, 1e-4)


def test_an_unbatched_set_without_labels():
    import tensorflow as tf

    images = tf.data.Dataset.from_tensor_slices(IMAGES[:, :4, :4, 0])
    with pytest.raises(ValueError, match=r"dataset\.batch"):
        ff.FFEncoder(dense(4)).predict(images)
    model = ff.FFEncoder(dense(4))
    expected = model.predict(images.batch(4, drop_remainder=True), verbose=0)
    assert_same([model.predict(images, verbose=0)], [expected], 1e-5)
    assert expected.shape == (12, 4)


def test_keras_own_scikit_learn_wrapper():
    x, y = blobs()
    options = {"epochs": 10, "verbose": 0}
    wrapped = keras.wrappers.SKLearnClassifier(classifier(lambda: dense(16)), fit_kwargs=options)
    assert wrapped.fit(x, y).score(x, y) > 0.95


def test_large_images_are_predicted_a_few_at_a_time():
    model = ff.FFClassifier(
        [keras.Input((224, 224, 3)), ff.layers.FFConv2D(16, 3)], 10, label_as="input"
    )
    rows = model.objective.passes * batch_size_for(model, model.network.inputs.spec)
    assert rows * 222 * 222 * 16 * 4 < 100e6
