import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import accuracy, assert_same, blobs, classifier, fit, reload, values
from keras import ops

from keras_ff.optimizers import ConvMuon, DecayingAdam, DragMomentum, EWAMomentum, Momentum

GRADIENTS = np.random.default_rng(0).normal(size=(20, 4)).astype("float32")
FALLING = keras.optimizers.schedules.PiecewiseConstantDecay([1], [0.1, 0.01])
FORMS = {
    "ewa": EWAMomentum,
    "sum": Momentum,
    "dry": lambda rate, **options: DragMomentum(rate, "dry", 1e-4, **options),
    "viscous": DragMomentum,
    "turbulent": lambda rate, **options: DragMomentum(rate, "turbulent", 10, **options),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def path(optimizer, gradients, start=0.0):
    """A weight's value after each gradient."""
    gradients = np.float32(gradients)
    weight = keras.Variable(np.full(gradients.shape[1:], start, "float32"))
    positions = []
    for gradient in gradients:
        optimizer.apply([ops.convert_to_tensor(gradient)], [weight])
        positions += values([weight])
    return np.array(positions)


@pytest.mark.parametrize(
    ("optimizer", "moved"),
    [
        (EWAMomentum(FALLING), -0.21),
        (EWAMomentum(FALLING, nesterov=True), -0.21),
        (EWAMomentum(FALLING, beta=0), -0.21),
        (EWAMomentum(FALLING, bias_correction=False), -0.03171),
        (Momentum(FALLING), -0.3171),
        (DragMomentum(FALLING, coefficient=0.1), -0.471),
        (DecayingAdam(0.1, decay_steps=1), -0.1 * (1 + 2**-0.5 + 3**-0.5)),
    ],
)
def test_three_steps_by_hand(optimizer, moved):
    assert path(optimizer, [1, 1, 1])[-1] == pytest.approx(moved, rel=1e-4)


@pytest.mark.parametrize("nesterov", [False, True])
def test_viscous_drag_is_keras_sgd(nesterov):
    sgd = keras.optimizers.SGD(FALLING, 0.8, nesterov)
    ours = DragMomentum(FALLING, "viscous", 0.2, nesterov)
    assert_same(path(ours, GRADIENTS), path(sgd, GRADIENTS), 1e-6)


@pytest.mark.skipif(keras.config.backend() != "torch", reason="compares with PyTorch")
@pytest.mark.parametrize("nesterov", [False, True])
def test_momentum_is_torch_sgd(nesterov):
    import torch

    weight = torch.zeros(4, requires_grad=True)
    sgd, expected = torch.optim.SGD([weight], 0.1, momentum=0.9, nesterov=nesterov), []
    for step, gradient in enumerate(GRADIENTS):
        sgd.param_groups[0]["lr"] = 0.1 if step < 2 else 0.01
        weight.grad = torch.tensor(gradient)
        sgd.step()
        expected.append(weight.detach().numpy().copy())
    assert_same(path(Momentum(FALLING, 0.9, nesterov), GRADIENTS), expected, 1e-6)


@pytest.mark.parametrize(
    ("optimizer", "speed"),
    [
        (EWAMomentum(0.1, 0.5), 0.1),
        (Momentum(0.1, 0.5), 0.2),
        (DragMomentum(0.1, "viscous", 0.25), 0.4),
        (DragMomentum(0.1, "turbulent", 0.4), 0.5),
        (DragMomentum(0.1, "dry", 0.2), 0),
    ],
)
def test_terminal_speed(optimizer, speed):
    assert np.diff(path(optimizer, [-1] * 50))[-1] == pytest.approx(speed, abs=1e-4)


def test_dry_drag_stops_in_finite_time():
    positions = path(DragMomentum(1, "dry", 1), [-4, 0, 0, 0, 0])
    assert positions.tolist() == [3, 5, 6, 6, 6]


@pytest.mark.parametrize("drag", ["dry", "viscous", "turbulent"])
def test_drag_only_slows(drag):
    sizes = np.float32(10.0 ** np.arange(-8, 39, 2))
    before = np.concatenate([sizes, -sizes])
    optimizer = DragMomentum(drag=drag, coefficient=1 if drag == "viscous" else 50)
    after, _ = optimizer.advance(ops.convert_to_tensor(before), ops.zeros(48), 0.1)
    ratio = ops.convert_to_numpy(after) / before
    assert ((ratio >= 0) & (ratio <= 1 + 1e-6)).all()


@every_form
def test_keras_options(form):
    plain = path(form(0.1), GRADIENTS)
    assert_same(path(form(0.1, loss_scale_factor=8), 8 * GRADIENTS), plain, 1e-6)
    clipped = path(form(0.1), GRADIENTS.clip(-0.5, 0.5))
    assert_same(path(form(0.1, clipvalue=0.5), GRADIENTS), clipped, 1e-6)
    paired = path(form(0.1), GRADIENTS.reshape(10, 2, 4).mean(axis=1))
    assert_same(path(form(0.1, gradient_accumulation_steps=2), GRADIENTS)[1::2], paired, 1e-6)
    assert path(form(0.1, weight_decay=2), [0, 0], start=1) == pytest.approx([0.8, 0.64])
    averaged = form(0.1, use_ema=True, ema_momentum=0.5, ema_overwrite_frequency=2)
    assert_same(path(averaged, GRADIENTS)[1], plain[:2].mean(axis=0), 1e-6)


@every_form
def test_embeddings_move_as_their_loss_scaled_dense_twin_and_resume_exactly(form, tmp_path):
    # Rows repeat within a batch, and rows 0 and 1 must coast through the second.
    ids, targets = np.array([0, 0, 1, 2, 3, 3, 2, 2]), GRADIENTS[:8]

    def model(layer, inputs, wrap=lambda optimizer: optimizer):
        built = keras.Sequential([inputs, layer])
        built.set_weights([GRADIENTS[:4]])
        built.compile(wrap(form(0.1)), "mse")
        return built

    sparse = model(keras.layers.Embedding(4, 4), keras.Input((), dtype="int32"))
    twin = model(
        keras.layers.Dense(4, use_bias=False),
        keras.Input((4,)),
        keras.optimizers.LossScaleOptimizer,
    )
    fit(twin, np.eye(4)[ids], targets, epochs=2, batch_size=4)
    fit(sparse, ids, targets, batch_size=4)
    assert [tuple(slot.shape) for slot in sparse.optimizer.variables if slot.ndim] == [(4, 4)]
    resumed = reload(sparse, tmp_path)
    for each in (sparse, resumed):
        fit(each, ids, targets, batch_size=4)
    assert_same(resumed.get_weights(), sparse.get_weights())
    assert_same(sparse.get_weights(), twin.get_weights(), 1e-6)


def test_ewa_momentum_trains_an_ff_model():
    model = classifier(compiling={"optimizer": EWAMomentum()})
    fit(model, *blobs(), epochs=10, batch_size=16)
    assert accuracy(model, *blobs(seed=1)) > 0.95


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="tf.distribute")
def test_two_replicas_make_the_update_of_one():
    program = """
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras_ff as ff
from keras_ff.callbacks import EntropyPlot, EWAPlot, MomentumPlot
from helpers import NextLabel, assert_same, blobs, classifier, dense, fit

def train(strategy):
    with strategy.scope():
        model = classifier(
            lambda: dense(8, 8, normalization="rms", kernel_regularizer="l2"),
            compiling={"optimizer": ff.optimizers.Momentum(), "metrics": ["accuracy"]},
            negatives=NextLabel(),
            schedule=ff.Layerwise(1),
        )
    plots = [EWAPlot(), MomentumPlot(), EntropyPlot(*blobs())]
    losses = fit(model, *blobs(), epochs=2, callbacks=plots)["loss"]
    return [*model.get_weights(), losses, plots[0].history["value"]]

mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
assert_same(train(mirrored), train(tf.distribute.OneDeviceStrategy("CPU:0")), 1e-4)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parent)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: EWAMomentum(beta=1), "beta"),
        (lambda: Momentum(beta=-0.5), "beta"),
        (lambda: DragMomentum(drag="air"), "'dry', 'viscous', 'turbulent'"),
        (lambda: DragMomentum(coefficient=1.5), r"\(0, 1\]"),
        (lambda: DragMomentum(drag="dry", nesterov=True), "not defined"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("float16", 0.05)])
def test_conv_muon_evens_out_a_kernel_and_leaves_the_rest_to_adam(precision, tolerance):
    layer = keras.layers.Conv2D(5, 2, kernel_initializer="zeros")
    layer.build((None, 4, 4, 3))
    gradient = 1e-9 * np.random.default_rng(0).normal(size=(12, 5)).astype("float32")
    optimizer = ConvMuon(0.1, precision, ns_steps=3, weight_decay=None, adam_weight_decay=None)
    optimizer = ConvMuon.from_config(optimizer.get_config())
    grads = [gradient.reshape(2, 2, 3, 5), np.full(5, 7, "float32")]
    optimizer.apply(list(map(ops.convert_to_tensor, grads)), layer.weights)
    # Each turn of the iteration applies one polynomial to the singular values.
    left, sizes, right = np.linalg.svd(gradient.astype("float64"), full_matrices=False)
    sizes /= np.linalg.norm(sizes)
    for _ in range(3):
        sizes = 3.4445 * sizes - 4.775 * sizes**3 + 2.0315 * sizes**5
    kernel, bias = values(layer.weights)
    step = -kernel.reshape(12, 5) / (0.1 * 0.2 * np.sqrt(12))
    assert_same([step, bias], [left * sizes @ right, np.full(5, -0.1)], tolerance)
