"""On a TensorFlow CPU the steps of a dense model share calls, and the plots still see each one."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import NextLabel, assert_same, blobs, classifier, dense, fit
from watching import at_step, interrupt

import keras_ff as ff
from keras_ff.callbacks import EWAPlot, MomentumPlot

X, Y = blobs(105)

pytestmark = [
    pytest.mark.xla,
    pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="only it shares calls"),
]


def test_the_plots_measure_what_they_do_on_single_steps():
    def outcome(**compiling):
        compiling |= {"optimizer": ff.optimizers.Momentum(0.001, 0.5), "metrics": ["accuracy"]}
        model = classifier(lambda: dense(8), compiling=compiling, negatives=NextLabel())
        plots = [EWAPlot(), MomentumPlot(every=13)]
        fit(model, X, Y, batch_size=3, epochs=2, callbacks=plots)
        losses, momentum = (plot.history for plot in plots)
        assert losses["step"] == list(range(1, 71))
        assert momentum["step"] == [1, 14, 27, 40, 53, 66, 70]
        speeds = (momentum[name]["layer 1"] for name in ("velocity", "terminal_velocity"))
        return [losses["corrected_0.9"], *speeds, *model.get_weights()]

    assert_same(outcome(steps_per_execution=10), outcome(jit_compile=False), 1e-3)


def test_a_stream_of_unknown_length_ends_within_a_call_or_between_two():
    model = classifier(lambda: dense(8), compiling={"steps_per_execution": 3})
    for count in (3, 4):
        stream = tf.data.Dataset.from_tensor_slices((X, Y)).batch(5).take(count)
        unknown, plot = stream.filter(lambda x, y: True), EWAPlot()
        losses = fit(model, unknown, epochs=2, callbacks=[plot])["loss"]
        assert np.reshape(plot.history["value"], (2, count)).mean(axis=1) == pytest.approx(losses)


def test_a_subclass_with_a_batch_hook_of_its_own_shares_no_calls():
    class Counting(EWAPlot):
        def on_train_batch_end(self, batch, logs=None):
            pass

    assert all(plot.shares_calls for plot in ff.callbacks.watch(X, Y))
    assert not Counting().shares_calls


def test_steps_stay_right_across_layers_and_an_interrupt():
    compiling = {"steps_per_execution": 4}
    model = classifier(lambda: dense(8, 8), compiling=compiling, schedule=ff.Layerwise(1))
    plots = [EWAPlot(), MomentumPlot()]
    with pytest.raises(KeyboardInterrupt):
        fit(model, X, Y, batch_size=21, callbacks=[*plots, at_step(4, interrupt)])
    fit(model, X, Y, batch_size=21, epochs=2, callbacks=plots)
    assert plots[0].history["step"] == list(range(1, 15))
    assert plots[1].history["updates"][-5:] == [1, 2, 3, 4, 5]
