"""What the callbacks, the optimizers and long runs cost, each as a ratio in one run.

python benchmarks/overhead.py DATA/mnist.npz
"""

import argparse
import functools
import io
import tempfile

import keras
import numpy as np
from common import describe_machine, race

import keras_ff as ff


def callback_jobs(data, epochs, folder):
    """The baseline is a plain `fit`, whose steps share calls on TensorFlow."""
    probe = data.x_test, data.y_test

    def plots(**where):
        return [
            ff.callbacks.EWAPlot(**where),
            ff.callbacks.MomentumPlot(**where),
            ff.callbacks.EntropyPlot(*probe, **where),
        ]

    def job(callbacks):
        # A model for each job, so that no job makes another trace its step again.
        model = ff.FFClassifier([ff.layers.FFDense(500) for _ in range(3)], data.num_classes)
        model.compile(metrics=["accuracy"])
        return lambda: model.fit(data.x_train, data.y_train, 200, epochs, 0, callbacks())

    return {
        "No callbacks": job(list),
        "An empty callback": job(lambda: [keras.callbacks.Callback()]),
        "All three, defaults": job(plots),
        "All three, drawing and writing to TensorBoard": job(lambda: plots(log_dir=folder)),
        "`watch`, with live pictures": job(lambda: ff.callbacks.watch(*probe, folder=folder)),
    }


def optimizer_jobs():
    """A small batch on large layers, so that the update is most of the step."""
    x = np.random.default_rng(0).normal(size=(4000, 1000)).astype("float32")
    optimizers = {
        "Keras SGD with momentum": keras.optimizers.SGD(momentum=0.9),
        "EWAMomentum": ff.optimizers.EWAMomentum(),
        "Momentum": ff.optimizers.Momentum(),
        **{
            f"DragMomentum, {d}": ff.optimizers.DragMomentum(drag=d)
            for d in ("viscous", "dry", "turbulent")
        },
    }
    jobs = {}
    for name, optimizer in optimizers.items():
        model = keras.Sequential([keras.layers.Dense(1000, "tanh") for _ in range(3)])
        model.compile(optimizer, "mse")
        jobs[name] = functools.partial(model.fit, x, x, 32, verbose=0)
    return jobs


def drawing_jobs():
    from matplotlib.figure import Figure

    def draw(values):
        figure = Figure()
        ff.plots.ewa(values, ax=figure.subplots())
        figure.savefig(io.BytesIO())

    values = np.random.default_rng(0).normal(size=10**6)
    return {f"{n:,} steps": functools.partial(draw, values[:n]) for n in (10**3, 10**4, 10**6)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--callbacks", action="store_true", help="time only the callbacks")
    options = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        jobs = callback_jobs(ff.datasets.load(options.source), options.epochs, folder)
        race(f"3×500, {options.epochs} epochs", jobs, options.rounds)
    if options.callbacks:
        return
    race("125 steps of a plain model", optimizer_jobs(), 7)
    race("Drawing a loss curve", drawing_jobs(), 5)
    values = np.ones(10**7)
    race("Smoothing", {"Ten million points": lambda: ff.ewa.smooth(values, 0.99)}, 3)


if __name__ == "__main__":
    main()
