"""`localize` cuts real architectures, changes nothing until `fit`, and learns only locally."""

import keras
import numpy as np
import pytest
from helpers import assert_same, differ, fit, reload, values
from keras import applications, layers, ops
from scipy.special import softmax

import keras_ff as ff

RNG = np.random.default_rng(0)
IMAGES, TOKENS = RNG.uniform(0, 255, (4, 32, 32, 3)), RNG.integers(1, 20, (4, 6))
TOKENS[:2, 4:] = 0
LABELS = np.arange(4) % 3


def application(kind):
    return lambda: (kind(weights=None, classes=3, input_shape=(32, 32, 3)), IMAGES, LABELS)


def transformer_layer():
    inputs = keras.Input((None, 8))
    normalized = layers.LayerNormalization()(inputs)
    hidden = layers.Add()([inputs, layers.MultiHeadAttention(2, 4)(normalized, normalized)])
    return keras.Model(inputs, layers.Add()([hidden, layers.Dense(8, "gelu")(hidden)]))


def masked_transformer():
    stack = [layers.Embedding(20, 8, mask_zero=True), transformer_layer(), transformer_layer()]
    head = [layers.GlobalAveragePooling1D(), layers.Dense(3, "softmax")]
    return keras.Sequential([keras.Input((None,), dtype="int32"), *stack, *head]), TOKENS, LABELS


def u_net():
    inputs = keras.Input((8, 8, 3))
    skip = layers.Conv2D(4, 3, padding="same", activation="relu")(inputs)
    hidden = layers.Conv2D(6, 3, padding="same", activation="relu")(layers.MaxPool2D()(skip))
    hidden = layers.Conv2D(4, 3, padding="same")(layers.UpSampling2D()(hidden))
    hidden = layers.Conv2D(4, 3, padding="same")(layers.Concatenate()([hidden, skip]))
    model = keras.Model(inputs, layers.Softmax()(layers.Conv2D(3, 1)(hidden)))
    return model, IMAGES[:, :8, :8] / 255, np.eye(3)[RNG.integers(3, size=(4, 8, 8))]


def several_inputs():
    inputs = {name: keras.Input((6,), name=name) for name in ("late", "left", "right")}
    hidden = layers.Dense(5)(inputs["left"]) * layers.Dense(5)(inputs["right"])
    hidden = layers.Concatenate()([layers.Dense(5, "tanh")(hidden), inputs["late"]])
    model = keras.Model(inputs, layers.Dense(3, "softmax")(layers.Dense(5, "tanh")(hidden)))
    return model, {name: RNG.normal(size=(4, 6)) for name in inputs}, LABELS


def tied_embeddings():
    inputs, table = keras.Input((6,), dtype="int32"), layers.ReversibleEmbedding(20, 8)
    hidden = layers.Dense(8, "tanh")(layers.Dense(8, "tanh")(table(inputs)))
    model = keras.Model(inputs, layers.Activation("softmax")(table(hidden, reverse=True)))
    return model, TOKENS, TOKENS[:, ::-1]


# Compiling one of these takes TensorFlow or JAX a minute, and the cuts are the same everywhere.
LARGE = pytest.mark.skipif(keras.config.backend() != "torch", reason="PyTorch compiles nothing")
KINDS = "ResNet50", "MobileNetV2", "EfficientNetB0", "ConvNeXtTiny"
MODELS = pytest.mark.parametrize(
    "make",
    [
        *(pytest.param(application(getattr(applications, k)), id=k, marks=LARGE) for k in KINDS),
        masked_transformer,
        u_net,
        several_inputs,
        tied_embeddings,
    ],
)
pytestmark = pytest.mark.filterwarnings("ignore:.*will therefore destroy the mask")


def compiled(model, y=LABELS):
    """Pixels have one-hot labels, because Keras's sparse loss fails on them under PyTorch."""
    loss = "categorical_crossentropy" if y.ndim == 4 else "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.SGD(0.01), loss)
    return model


def restore(variables, saved):
    for variable, value in zip(variables, saved, strict=True):
        variable.assign(value)


@MODELS
def test_it_changes_nothing_until_fit_and_no_gradient_crosses_a_cut(make):
    model, x, y = make()
    expected = ops.convert_to_numpy(model(keras.tree.map_structure(ops.convert_to_tensor, x)))
    local = compiled(ff.localize(model, blocks=3, voters=[-1]), y)
    assert_same([each.predict(x, verbose=0) for each in (model, local)], [expected] * 2, 1e-4)

    groups, start = local.block_variables, values(local.variables)
    assert {id(v) for group in groups for v in group} == set(map(id, local.trainable_variables))

    def updated(changed):
        restore(local.variables, start)
        restore(changed, [-2 * value for value in values(changed)])
        local.train_on_batch(x, y)
        return [values(group) for group in groups]

    before = [values(group) for group in groups]
    after = updated([])
    assert all(differ(a, b) for a, b in zip(after, before, strict=True))
    for cut in (1, 2):
        # Whatever the later blocks' weights are, the earlier blocks learn the same.
        other = updated([variable for group in groups[cut:] for variable in group])
        for block in range(cut):
            assert_same(other[block], after[block])


@MODELS
def test_one_block_gives_the_weights_of_stock_fit(make):
    model, x, y = make()
    for layer in model._flatten_layers():
        if isinstance(layer, layers.Dropout):
            layer.rate = 0.0  # On PyTorch it draws from a generator that no variable holds.
    start, weight = values(model.variables), np.float32([1, 2, 0.5, 1])
    weight = (weight * np.ones(y.shape[:3], "float32").T).T
    losses = fit(compiled(model, y), x, y, sample_weight=weight)["loss"]
    expected = model.get_weights()
    restore(model.variables, start)
    found = fit(compiled(ff.localize(model, blocks=1), y), x, y, sample_weight=weight)["loss"]
    assert_same([found, *model.get_weights()], [losses, *expected], 1e-4)


def test_cuts_fall_between_residual_units_and_frozen_parts_get_no_head():
    model = applications.ResNet50(weights=None, classes=3, input_shape=(64, 64, 3))
    last_layers = [block.steps[-1].operation.name for block in ff.localize(model).blocks]
    assert [name.endswith("_out") for name in last_layers] == [True, True, True, False]

    for layer in model.layers[: model.layers.index(model.get_layer("conv3_block4_out"))]:
        layer.trainable = False
    local = compiled(
        ff.localize(model, ["conv2_block3_out", "conv3_block4_out", "conv4_block6_out"])
    )
    assert len(local.heads) == 1
    lines = []
    local.summary(print_fn=lambda text, **_: lines.append(text), line_length=200)
    assert "block_1: conv1_pad to conv4_block6_out" in lines[0]
    with pytest.raises(ValueError, match=r"conv4_block1_0_bn.*would not teach.*_out|_relu"):
        ff.localize(model, ["conv4_block1_0_bn"])


class Subclassed(keras.Model):
    def call(self, x):
        return x


def two_outputs():
    inputs = keras.Input((2,))
    return keras.Model(inputs, [layers.Dense(1, name=name)(inputs) for name in ("age", "size")])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ff.localize(Subclassed(name="mine")), "'mine' has a `call`.*keras.Model"),
        (lambda: ff.localize(keras.Sequential([layers.Dense(1)])), "keras.Input"),
        (lambda: ff.localize(two_outputs()), "'age', 'size'"),
        (lambda: ff.localize(u_net()[0], 9), "at most 5 blocks"),
        (lambda: ff.localize(u_net()[0], ["middle"]), "no layer of that name"),
        (lambda: ff.localize(u_net()[0], head=lambda *_: layers.Dense(7)), "head on 'conv2d"),
        (lambda: ff.localize(u_net()[0]).compile("adam"), "Keras loss"),
    ],
)
def test_what_cannot_be_converted(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_heads_by_token_read_through_the_models_own_head_and_do_not_train_it(tmp_path):
    def trained(head_seed):
        keras.utils.set_random_seed(0)
        hidden = [layers.Dense(8, "tanh", name=name) for name in "ab"]
        own_head = [layers.LayerNormalization(), layers.Dense(20, "softmax")]
        start = [keras.Input((6,), dtype="int32"), layers.Embedding(20, 8, mask_zero=True)]
        model = keras.Sequential([*start, *hidden, *own_head])
        keras.utils.set_random_seed(head_seed)
        local = ff.localize(model, ["a"])
        local.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
        corrected = local.heads[0](hidden[0](start[1](TOKENS)))
        expected = keras.ops.convert_to_numpy(own_head[1](own_head[0](corrected)))
        found = softmax(local.predict_goodness(TOKENS)[:, 0], axis=-1)
        assert_same([found], [expected], 1e-5)
        local.train_on_batch(TOKENS, TOKENS[:, ::-1])
        return local

    first, second = trained(1), trained(2)
    (low, high), (other_low, other_high) = (map(values, m.block_variables) for m in (first, second))
    assert differ(low[:3], other_low[:3])
    assert_same(high, other_high, 1e-6)
    assert_same(
        [reload(first, tmp_path).predict_goodness(TOKENS)], [first.predict_goodness(TOKENS)], 1e-6
    )
