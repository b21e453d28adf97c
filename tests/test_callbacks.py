"""What the callbacks measure."""

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, assert_same, blobs, classifier, dense, fit, to_numpy
from watching import at_step, fit_losses, fixed_model, interrupt, logged, read

import keras_ff as ff
from keras_ff.callbacks import (
    CurvesPlot,
    EntropyPlot,
    EWAPlot,
    MomentumPlot,
    batch_values,
    ewa_plot,
)

X, Y = blobs(64)


def watch(losses, plot, compiling=None, **options):
    fit_losses(fixed_model(**(compiling or {})), losses, plot, **options)
    return plot.history


def push(optimizer, gradients, plot=None, **compiling):
    """`MomentumPlot`'s history for one layer whose gradients are these rows."""
    x, plot = np.float32(gradients), plot or MomentumPlot(every=1)
    model = fixed_model(optimizer, x.shape[1], **compiling)
    fit(model, x, np.full(len(x), -1e9), batch_size=1, callbacks=[plot])
    return {k: v.get("layer 1", v) if isinstance(v, dict) else v for k, v in plot.history.items()}


def test_true_batch_values_across_epochs_and_a_short_batch():
    history = watch([1, 1, 2, 4, 8], EWAPlot(beta=[0.9, 0.5]), batch_size=2, epochs=2)
    assert history["step"] == [1, 2, 3, 4, 5, 6]
    assert history["value"] == pytest.approx([1, 3, 8] * 2)
    assert history["raw_0.5"][:3] == pytest.approx([0.5, 1.75, 4.875])
    assert history["corrected_0.9"][:2] == pytest.approx([1, 0.39 / 0.19])


def test_a_short_batch_in_the_middle_of_a_stream():
    batches = [(np.zeros((n, 1)), np.full(n, value)) for n, value in [(4, 1.0), (1, 3.0), (4, 8.0)]]
    fit(
        fixed_model(),
        (batch for batch in batches),
        steps_per_epoch=3,
        callbacks=[plot := EWAPlot()],
    )
    assert plot.history["value"] == pytest.approx([1, 3, 8])


def test_several_steps_a_call_give_their_mean():
    history = watch([1, 3, 8, 10, 5], EWAPlot(beta=0.5), {"steps_per_execution": 2}, batch_size=1)
    assert history["step"] == [2, 4, 5]
    assert history["value"] == pytest.approx([2, 9, 5])
    assert history["raw_0.5"][0] == pytest.approx(2 * (1 - 0.5**2))


def test_metrics_that_are_weighted_or_not_a_mean():
    rmse = keras.metrics.RootMeanSquaredError(name="rmse")
    model = fixed_model(metrics=[rmse], weighted_metrics=["mse"])
    root, weighted = EWAPlot("rmse"), EWAPlot("mse")
    fit_losses(model, [1, 3, 8], root, weighted, sample_weight=np.array([5, 0, 2.0]))
    assert root.history["value"] == pytest.approx([1, 3, 8])
    assert weighted.history["step"] == [1, 3]
    assert weighted.history["value"] == pytest.approx([1, 64])


def test_a_validation_value_has_one_point_per_validation():
    model, plot, curves = fixed_model(), EWAPlot("val_loss", 0.5), CurvesPlot()
    held_out = {"validation_data": (np.zeros((1, 1)), np.full(1, 6.0)), "validation_freq": 2}
    fit_losses(model, [1, 3], plot, curves, epochs=4, **held_out)
    assert (plot.history["step"], plot.history["raw_0.5"]) == ([4, 8], [3, 4.5])
    np.testing.assert_equal(curves.history["loss/validation"], [np.nan, 6, np.nan, 6])
    with pytest.warns(UserWarning, match="validation data"):
        fit_losses(model, [1], EWAPlot("val_loss"))
    with pytest.raises(ValueError, match="one of 'loss'"):
        fit_losses(model, [1], EWAPlot("val_lost"))


def test_steps_go_on_after_an_interrupt_a_stream_and_a_new_optimizer():
    model, plot, curves = fixed_model(), EWAPlot(), CurvesPlot()
    with pytest.raises(KeyboardInterrupt):
        fit_losses(model, [1, 2, 9], plot, curves, at_step(2, interrupt))
    stream = ((np.zeros((1, 1), "float32"), np.float32([loss])) for loss in (3, 4))
    fit(model, stream, steps_per_epoch=2, callbacks=[plot, curves])
    model.compile("sgd", "mae")
    fit_losses(model, [5], plot, curves)
    assert plot.history["step"] == plot.history["value"] == [1, 2, 3, 4, 5]
    assert (curves.history["epoch"], curves.history["step"]) == ([1, 2], [4, 5])


@pytest.mark.parametrize(
    ("optimizer", "velocity", "terminal"),
    [
        # The gradient is 2 throughout. These are the second step's values.
        (ff.optimizers.EWAMomentum(0.01, 0.5), 1.5, 2),
        (keras.optimizers.Adam(0.01, 0.5), 1.5, 2),
        (keras.optimizers.LossScaleOptimizer(keras.optimizers.AdamW(0.01, beta_1=0.5)), 1.5, 2),
        (ff.optimizers.Momentum(0.01, 0.5), 3, 4),
        (keras.optimizers.SGD(0.01, 0.5), 0.03, 0.04),
        (ff.optimizers.DragMomentum(0.01, "viscous", 0.5), 0.03, 0.04),
        (ff.optimizers.DragMomentum(0.01, "dry", 0.005), 0.03, np.inf),
        (ff.optimizers.DragMomentum(1.0, "turbulent", 1), (13**0.5 - 1) / 2, 2**0.5),
    ],
)
def test_momentum_under_a_constant_gradient(optimizer, velocity, terminal):
    history = push(optimizer, [[2], [2]])
    found = [
        history[name][1] for name in ("velocity", "gradient", "alignment", "terminal_velocity")
    ]
    assert history["step"] == [1, 2]
    assert found == pytest.approx([velocity, 2, 1, terminal], rel=1e-4)


def test_momentum_of_a_model_that_its_first_step_builds():
    model, plot = keras.Sequential([keras.layers.Dense(1, use_bias=False)]), MomentumPlot()
    model.compile(ff.optimizers.Momentum(0.01, 0.5), "mae")
    fit(model, np.full((3, 1), 2.0), np.full(3, -1e3), batch_size=1, callbacks=[plot])
    assert plot.history["velocity"] == {"layer 1": pytest.approx([2, 3, 3.5])}


def test_momentum_under_muon_follows_each_weight_by_its_own_law():
    """The gradient is 2 for the kernel, which Muon takes, and 1 for the bias, which Adam takes."""
    model, plot = keras.Sequential([keras.Input((1, 1)), keras.layers.Conv1D(1, 1)]), MomentumPlot()
    model.compile(ff.optimizers.ConvMuon(momentum=0.5), "mae")
    fit(model, np.full((2, 1, 1), 2.0), np.full((2, 1, 1), -1e3), batch_size=1, callbacks=[plot])
    names = "velocity", "gradient", "terminal_velocity"
    found = [plot.history[name]["layer 1"][1] for name in names]
    assert found == pytest.approx(np.hypot([3, 2, 4], [0.19, 1, 1]), rel=1e-4)


def test_a_gradient_that_brakes_is_misaligned():
    assert push(keras.optimizers.SGD(0.01, 0.9), [[1], [-1]])["alignment"][1] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("optimizer", "compiling"),
    [({"gradient_accumulation_steps": 2}, {}), ({}, {"steps_per_execution": 3})],
)
def test_momentum_when_steps_and_updates_differ(optimizer, compiling):
    history = push(ff.optimizers.Momentum(**optimizer), [[2]] * 6, **compiling)
    assert set(np.round(history["gradient"], 4)) == {2}


def test_velocity_builds_up_and_settles_for_the_mean_gradient():
    """A tenth of the 40,000 gradients are constant, and the rest are noise."""
    gradients = np.random.default_rng(0).normal(size=(120, 40_000))
    gradients[:, :4000] = 1
    plot = MomentumPlot()
    history = push(ff.optimizers.Momentum(0.01, 0.8), gradients, plot)
    steps = history["step"]
    assert (steps[:20], steps[-1]) == (list(range(1, 21)), 120)
    assert len(steps) < 32
    velocity = [np.linalg.norm(0.8 ** np.arange(t)[::-1] @ gradients[:t]) for t in steps]
    terminal = [5 * np.linalg.norm(gradients[max(t - 9, 0) : t].mean(axis=0)) for t in steps]
    # They are measured on a sample of the weights.
    assert history["velocity"] == pytest.approx(velocity, rel=0.02)
    assert history["terminal_velocity"] == pytest.approx(terminal, rel=0.02)
    assert history["velocity"][-1] == pytest.approx(history["terminal_velocity"][-1], rel=0.02)
    build_up, _, steadiness, _ = plot.figure().axes
    assert "1/(1−β) = 5 steps" in build_up.get_title()
    assert build_up.lines[0].get_ydata()[0] == pytest.approx(1 - 0.8)
    noisy, *_, steady = [bar.get_height() for bar in steadiness.patches]
    assert noisy < 0.2 < 0.9 < steady < 1


@pytest.mark.parametrize("name", ["sgd", "rmsprop"])
def test_an_optimizer_without_momentum(name):
    with pytest.raises(ValueError, match="keeps no momentum"):
        fit(fixed_model(name), np.ones((2, 1)), np.ones(2), callbacks=[MomentumPlot()])


def test_watch_leaves_out_what_does_not_suit_a_model(tmp_path):
    fit_losses(fixed_model(), [1, 3], *ff.callbacks.watch(X, Y, folder=tmp_path))
    assert {path.name for path in tmp_path.iterdir()} == {"curves.png", "loss.png", "logs"}
    assert logged(tmp_path / "logs", "loss/training") == [(2, 2)]


@pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="needs a newer Keras")
def test_a_rate_for_each_layer_is_recorded():
    model = keras.Sequential([keras.Input((1,)), *(keras.layers.Dense(1, name=n) for n in "ab")])
    rates = keras.optimizers.OptimizerMap(
        keras.optimizers.SGD(0.5), {".*/a/.*": keras.optimizers.SGD(0.25)}
    )
    model.compile(keras.optimizers.MultiOptimizer(rates), "mae")
    fit_losses(model, [1], *(plots := ff.callbacks.watch()))
    found = [plots[0].history[f"learning_rate/optimizer {n}"] for n in (1, 2)]
    assert sorted(found) == [[0.25], [0.5]]


def test_entropy_plot_reports_the_probe_and_the_last_state():
    model, plot = classifier(voters=[0, 2]), EntropyPlot(X, Y, every=2)
    fit(model, X, Y, epochs=5, callbacks=[plot])
    goodness = model.predict_goodness(X)
    positives = goodness[np.arange(64), :, Y]
    expected = (positives * np.log(positives / positives.mean(axis=0))).mean(axis=0)
    assert (plot.history["epoch"], plot.history["step"]) == ([2, 4, 5], [4, 8, 10])
    assert plot.history["entropy_positive"][-1][:3] == pytest.approx(expected, rel=1e-3)
    own = (goodness.argmax(axis=2) == Y[:, None]).mean(axis=0)
    assert plot.history["accuracy"][-1] == pytest.approx([*own, accuracy(model, X, Y)])
    with pytest.raises(KeyboardInterrupt):
        fit(model, X, Y, callbacks=[plot, at_step(1, interrupt)])
    plot.finish()
    assert (plot.history["epoch"][-1], plot.history["step"][-1]) == (5.5, 11)


def test_two_models_stay_apart_and_share_names_and_colours(tmp_path):
    plots, tags, colours = ff.callbacks.watch(X, Y, log_dir=tmp_path), [], {}
    for widths, folder in [((8, 8), tmp_path), ((8,), tmp_path / "run_2")]:
        model = classifier(
            lambda w=widths: dense(*w), compiling={"metrics": ["accuracy"], "run_eagerly": True}
        )
        own = EWAPlot(f"{model.ff_layers[0].name}_loss", log_dir=tmp_path)
        logs = fit(model, X, Y, epochs=2, validation_data=(X, Y), callbacks=[*plots, own])
        assert [plot.history["step"] for plot in plots] == [[2, 4], *[[1, 2, 3, 4]] * 2, [2, 4]]
        expected = {
            "accuracy/training": logs["accuracy"],
            "accuracy/validation": logs["val_accuracy"],
            "loss_by_layer/layer 1": logs[own.monitor],
            "loss_by_layer_validation/layer 1": logs[f"val_{own.monitor}"],
            "learning_rate/effective": 0.01 / np.sqrt(1 + np.array([2, 4]) / 20),
            "probe_accuracy/vote": logs["val_accuracy"],
        }
        for tag, values in expected.items():
            np.testing.assert_allclose(logged(folder, tag), np.c_[[2, 4], values], rtol=1e-5)
        tags.append(read(folder).Tags())
        for ax in (ax for plot in plots for ax in plot.figure().axes):
            assert ax.get_title()
            for line in ax.lines:
                colours.setdefault(line.get_label(), set()).add(line.get_color())
    deep, shallow = (set(found["scalars"]) for found in tags)
    assert shallow == {tag for tag in deep if "layer 2" not in tag} != deep
    assert max(deep) < min(tags[0]["images"] + tags[0]["tensors"])
    assert len(colours["layer 1"]) == len(colours["layer 2"]) == 1
    assert colours["layer 1"] != colours["layer 2"]


@pytest.mark.parametrize("classifies", [True, False])
def test_watching_a_local_model_with_named_inputs(classifies):
    inputs, x = {name: keras.Input((6,), name=name) for name in "ab"}, {"a": X, "b": 2 * X}
    hidden = keras.layers.Dense(8, name="low")(keras.layers.Add()(list(inputs.values())))
    last = keras.layers.Dense(3, "softmax") if classifies else keras.layers.Dense(1)
    local = ff.localize(keras.Model(inputs, last(keras.layers.Dense(8)(hidden))), ["low"])
    loss = "sparse_categorical_crossentropy" if classifies else "mse"
    local.compile("adam", loss, run_eagerly=True)
    curves, _, momentum, entropy = plots = ff.callbacks.watch(x, Y)
    fit(local, x, Y, callbacks=plots)
    assert {"loss_by_layer/layer 1", "loss_by_layer/layer 2"} < set(curves.history)
    assert set(momentum.history["velocity"]) == {"layer 1", "layer 2"}
    votes = [row[2] for row in entropy.history.get("accuracy", [])]
    assert votes == ([accuracy(local, x, Y)] if classifies else [])
    assert ff.plots.first_layer(local, ax=curves.figure().add_subplot()).images[0].get_size() == (
        8,
        6,
    )


class OnADevice:
    """Behaves as a PyTorch tensor on a GPU does."""

    def __init__(self, array):
        self.shape, self.cpu, self.detach = array.shape, lambda: array, lambda: self

    def __array__(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")


@pytest.mark.parametrize("wrap", [np.asarray, OnADevice])
def test_a_probe_from_batches(wrap):
    plot = EntropyPlot(([wrap(X[i : i + 5]), wrap(Y[i : i + 5])] for i in (0, 5, 10)), None, 8)
    assert_same([plot.x, plot.y], [X[:8], Y[:8]])
    assert_same(EntropyPlot(wrap(X), wrap(Y)).x, X)


def test_a_probe_from_other_forms_of_data():
    assert set(EntropyPlot(X, np.sort(Y), max_samples=8).y) == {0, 1, 2}
    ends, named = X[[0, -1]], {"a": X, "b": 2 * X}
    assert_same(EntropyPlot(named, Y, 2).x["b"], 2 * ends)
    assert_same(EntropyPlot([X, 2 * X], Y, 2).x[1], 2 * ends)
    assert_same(EntropyPlot([X, X], [Y, X], 2).y[1], ends)
    assert_same(EntropyPlot(iter([(named, Y)]), None, 2).x["b"], 2 * X[:2])
    assert_same(EntropyPlot(zip(X, Y, strict=True), None, 2).x, X[:2])
    for x, y in [(list(X), Y), (X.tolist(), list(Y)), ((X, Y), None)]:
        assert_same(EntropyPlot(x, y, 2).x, ends)
    assert list(EntropyPlot(pd.DataFrame(X, columns=list("abcdef")), Y).x) == list("abcdef")
    for x, y in [(X, Y[1:]), (X[:0], Y[:0]), (iter([]), None)]:
        with pytest.raises(ValueError, match="The probe"):
            EntropyPlot(x, y)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (fixed_model, Y, "reads goodness"),
        (classifier, Y + 1, "from 0 to 2"),
        (classifier, None, "labels"),
    ],
)
def test_entropy_plot_stops_a_run_that_it_cannot_follow(model, labels, message):
    x = X[:, :1] if model is fixed_model else X
    with pytest.raises(ValueError, match=message):
        fit(model(), x, Y, callbacks=[EntropyPlot(x, labels)])


@pytest.mark.parametrize(("schedule", "eager"), [("joint", False), (ff.Layerwise(1), True)])
def test_callbacks_leave_training_unchanged(schedule, eager, tmp_path):
    def outcome(*callbacks):
        model = classifier(
            lambda: [*dense(8), keras.layers.Dropout(0.2), *dense(8)],
            compiling={"run_eagerly": eager},
            schedule=schedule,
        )
        history = fit(model, X, Y, epochs=3, batch_size=24, shuffle=True, callbacks=list(callbacks))
        return [*map(to_numpy, model.variables), history["loss"]]

    plots = ff.callbacks.watch(X, Y, log_dir=tmp_path)
    assert_same(outcome(*plots), unwatched := outcome())
    by_batch = np.reshape(plots[1].history["value"], (3, 3))
    assert by_batch @ [24, 24, 16] / 64 == pytest.approx(unwatched[-1], rel=1e-5)


def test_ewa_plot_reads_nothing_from_the_device_between_batches(monkeypatch):
    reads, seen = [], []
    monkeypatch.setattr(batch_values, "to_numpy", lambda t: reads.append(t) or to_numpy(t))
    monkeypatch.setattr(ewa_plot, "_SECONDS_BETWEEN_READINGS", 1e9)
    fit_losses(fixed_model(), [1, 3, 8], EWAPlot(), at_step(2, lambda: seen.append(len(reads))))
    assert (seen, len(reads)) == ([0], 6)
    # With such a hook, Keras itself would wait for each batch's logs.
    assert keras.callbacks.CallbackList([EWAPlot()])._async_train == (
        keras.callbacks.CallbackList([])._async_train
    )
