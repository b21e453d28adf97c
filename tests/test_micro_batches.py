"""A block that takes its batch a few samples at a time makes the update of the whole batch."""

import keras
import numpy as np
import pytest
from helpers import assert_same, blobs, fit, reload, values
from keras import layers

import keras_ff as ff

X, Y = blobs(20)
LOSS = "sparse_categorical_crossentropy"


def mlp():
    hidden = [layers.Dense(8, "relu", kernel_regularizer="l2") for _ in range(2)]
    return keras.Sequential([keras.Input((6,)), *hidden, layers.Dense(3, "softmax")]), X, Y


def tagger():
    """Its mask and its embedding both pass the cut."""
    tokens = keras.Input((None,), dtype="int32")
    embedded = layers.Embedding(9, 8, mask_zero=True)(tokens)
    hidden = layers.Dense(8, "tanh")(layers.Dense(8, "tanh")(embedded))
    outputs = layers.Dense(3, "softmax")(layers.Add()([hidden, embedded]))
    x = np.random.default_rng(0).integers(1, 9, (20, 5))
    x[np.arange(5) > np.arange(20)[:, None] % 7] = 0
    return keras.Model(tokens, outputs), x, x % 3


def local_of(model, size, blocks=2, optimizer=None, **options):
    local = ff.localize(model, blocks, micro_batch_size=size, **options)
    local.compile(optimizer or keras.optimizers.SGD(0.5), LOSS, metrics=["accuracy"])
    return local


@pytest.mark.parametrize(
    ("make", "size", "options"),
    [
        (mlp, 4, {"blocks": 3, "collaboration": "previous"}),
        (mlp, 4, {"distillation": 1.0, "schedule": ff.Layerwise(1)}),
        (tagger, 5, {}),
    ],
)
def test_the_update_is_that_of_the_whole_batch(make, size, options):
    def outcome(size):
        keras.utils.set_random_seed(0)
        model, x, y = make()
        local = local_of(model, size, **options)
        logs = fit(local, x, y, batch_size=10, epochs=2, sample_weight=np.linspace(0, 2, 20))
        return [*logs.values(), *values(local.trainable_weights)]

    assert_same(outcome(size), outcome(None), 1e-4)


def test_statistics_and_seeds_pass_from_one_micro_batch_to_the_next(tmp_path):
    plain, noisy = layers.BatchNormalization(momentum=0.5), layers.BatchNormalization(momentum=0)
    inputs = keras.Input((6,))
    hidden = layers.Concatenate()(
        [plain(inputs), noisy(layers.GaussianNoise(1, seed=3)(0 * inputs))]
    )
    outputs = layers.Dense(3, "softmax")(layers.Dense(8)(hidden))
    local = local_of(keras.Model(inputs, outputs), 10)
    fit(local, X, Y, batch_size=20)
    assert_same([plain.moving_mean.numpy()], [X[:10].mean(0) / 4 + X[10:].mean(0) / 2], 1e-5)
    twin = layers.GaussianNoise(1, seed=3)
    _, second = (keras.ops.mean(twin(0 * X[:10], training=True), 0) for _ in range(2))
    assert_same(values([noisy.moving_mean]), [keras.ops.convert_to_numpy(second)], 1e-5)
    assert reload(local, tmp_path).micro_batch_size == 10


def test_what_micro_batches_cannot_do_is_refused():
    with pytest.raises(ValueError, match="micro_batch_size"):
        local_of(mlp()[0], 0)
    with pytest.raises(ValueError, match="whole batch"):
        local_of(mlp()[0], 4, collaboration="all")
    with pytest.raises(ValueError, match="must be a mean"):
        local_of(mlp()[0], 4).compile("adam", keras.losses.MeanSquaredError("sum"))


@pytest.mark.skipif(keras.config.backend() != "jax", reason="only JAX shows its memory plan")
@pytest.mark.parametrize("size", [None, 4])
def test_sums_and_dropout_masks_exist_for_one_block_at_a_time(size):
    import jax

    def planned_bytes(depth):
        stack = [part for _ in range(depth) for part in (layers.Dense(256), layers.Dropout(0.1))]
        model = keras.Sequential([keras.Input((256,)), *stack, layers.Dense(3, "softmax")])
        local = local_of(model, size, depth)
        local.make_train_function()
        groups = (local.trainable_variables, local.non_trainable_variables)
        groups += (local.optimizer.variables, local.metrics_variables)
        batch = np.ones((256, 256), "float32"), np.zeros(256, "int32")
        step = jax.jit(local.train_step, donate_argnums=0).lower(tuple(map(values, groups)), batch)
        return step.compile().memory_analysis().temp_size_in_bytes

    assert planned_bytes(9) < 1.5 * planned_bytes(3)


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="only it has tensors of text")
def test_texts_learn_in_micro_batches():
    reader = layers.TextVectorization(vocabulary=["yes", "no"], output_sequence_length=1)
    stack = [reader, layers.Embedding(4, 4), layers.Flatten(), layers.Dense(2, "softmax")]
    local = local_of(keras.Sequential([keras.Input((), dtype="string"), *stack]), 4)
    texts = np.array(["yes", "no"] * 5, object)
    assert fit(local, texts, np.arange(10) % 2, epochs=10)["accuracy"][-1] == 1
