"""Times each workaround for TensorFlow on a CPU beside what Keras does without it.

python benchmarks/workarounds.py
"""

import contextlib
from unittest import mock

import keras
import numpy as np
from common import describe_machine, race

import keras_ff as ff
from keras_ff.backend import noise, xla

X = np.random.default_rng(0).integers(256, size=(12_000, 28, 28), dtype="uint8")
Y = np.arange(len(X)) % 10


def dense(*before, **options):
    layers = [layer for _ in range(3) for layer in (*(f() for f in before), ff.layers.FFDense(500))]
    model = ff.FFClassifier([keras.Input((28, 28)), *layers], 10)
    model.compile(**options)
    return model


def convolutional(**options):
    model = ff.recipes.tuned_conv((28, 28), 10, 1000, ((16,), (32,), (64, 64)), shift=0)
    model.compile(**options)
    return model


def epoch(model, samples=None, without=None):
    """A job that trains, without the workaround that the patch `without` replaces."""

    def job():
        with without or contextlib.nullcontext():
            model.fit(X[:samples], Y[:samples], 200, verbose=0)

    return job


def main(rounds=3):
    print(describe_machine())
    single_steps = mock.patch.object(xla, "sharing_calls", lambda *_: contextlib.nullcontext())
    stock_random = mock.patch.dict(noise.FORMULAS, clear=True)
    jobs = {
        "defaults": epoch(dense()),
        "one step per call": epoch(dense(), without=single_steps),
        "and no XLA": epoch(dense(jit_compile=False)),
    }
    for kind in ("Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout"):

        def layer(kind=kind):
            return getattr(keras.layers, kind)(0.2)

        jobs[kind] = epoch(dense(layer))
        jobs[f"{kind}, Keras's own"] = epoch(dense(layer, jit_compile=False), without=stock_random)
    race("Training 3×500", jobs, rounds)
    jobs = {"defaults": convolutional(), "XLA": convolutional(jit_compile=True)}
    race("Training convolutions", {k: epoch(model, 1000) for k, model in jobs.items()}, rounds)
    models = {"defaults": dense(), "XLA": dense(jit_compile=True)}
    jobs = {k: lambda m=m: m.predict(X[:3000], verbose=0) for k, m in models.items()}
    race("Predicting with 3×500", jobs, rounds)


if __name__ == "__main__":
    main()
