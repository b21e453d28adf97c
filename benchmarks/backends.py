"""Times every recipe and the other kinds of model on the three backends, on made-up data.

    python benchmarks/backends.py .

Each figure is the milliseconds of one batch, in the quicker of two calls after compiling.
"""

import functools
import inspect
import sys
import timeit

import keras
import networks
import numpy as np
from common import Results, on_each_backend, parse_options, print_table

import keras_ff as ff

BACKENDS = "tensorflow", "jax", "torch"
#: The shape of an image, the classes and the batch size. Nothing was tuned on these.
SIZES = {"small": ((14, 14), 4, 24), "large": ((36, 36, 3), 26, 144)}


def recipe(name, shape, classes):
    make = getattr(ff.recipes, name)
    offered = {"num_classes": classes, "steps": 1000}
    taken = inspect.signature(make).parameters
    return make(shape, **{key: value for key, value in offered.items() if key in taken})


def localized(shape, classes, **options):
    hidden = inputs = keras.Input(shape)
    hidden = keras.layers.Dense(4 * shape[0])(keras.layers.Reshape((shape[0], -1))(hidden))
    for _ in range(4):
        hidden = networks.residual_mlp(hidden, 12 * shape[0])
    outputs = keras.layers.Dense(classes, "softmax")(keras.layers.GlobalAveragePooling1D()(hidden))
    model = ff.localize(keras.Model(inputs, outputs), **options)
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


RECIPES = [name for name in ff.recipes.__all__ if name.startswith(("hinton", "tuned"))]
MODELS = {
    **{name: functools.partial(recipe, name) for name in ["collaboration_paper", *RECIPES]},
    "localize": localized,
    "localize, micro-batches": functools.partial(localized, micro_batch_size=12),
}


def measure(make, shape, classes, batch_size):
    model, rng = make(shape, classes), np.random.default_rng(0)
    x = rng.integers(256, size=(200 * batch_size, *shape), dtype="uint8")
    y = rng.integers(classes, size=len(x))

    def milliseconds(job):
        job(batch_size)
        # As many batches as take half a second, so that a call's own cost counts for little.
        once = min(timeit.repeat(lambda: job(4 * batch_size), number=1, repeat=2)) / 4
        batches = int(np.clip(0.5 / once, 4, 200))
        times = timeit.repeat(lambda: job(batches * batch_size), number=1, repeat=2)
        return round(1e3 * min(times) / batches, 2)

    return {
        "fit": milliseconds(lambda n: model.fit(x[:n], y[:n], batch_size, verbose=0)),
        "predict": milliseconds(lambda n: model.predict(x[:n], batch_size, verbose=0)),
    }


def main():
    this_backend = "--this-backend" in sys.argv
    sys.argv = [word for word in sys.argv if word != "--this-backend"]
    results = parse_options(__doc__, "backends").results
    if this_backend:
        for name, make in MODELS.items():
            for size, problem in SIZES.items():
                row = f"{name} | {size} | {keras.config.backend()}"
                results.ensure(row, measure, make, *problem)
        return
    on_each_backend(*BACKENDS)
    results = Results(results.path)

    def cell(name, size, call):
        found = [results.get(f"{name} | {size} | {backend}", {}) for backend in BACKENDS]
        return ", ".join(f"{each[call]:.3g}" for each in found if each)

    columns = [(size, call) for call in ("fit", "predict") for size in SIZES]
    rows = [[f"`{name}`", *(cell(name, *column) for column in columns)] for name in MODELS]
    print_table([", ".join(BACKENDS), *(f"`{call}`, {size}" for size, call in columns)], rows)


if __name__ == "__main__":
    main()
