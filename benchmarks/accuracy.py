"""The tuned recipes beside their backprop twins, as test error in percent.

    python benchmarks/accuracy.py DATA --only dense
    python benchmarks/accuracy.py DATA --only ^conv

The convolutional rows compute in bfloat16, which is slow on a processor without it.
"""

import functools
import math
import time

import keras
import numpy as np
from common import error, load, parse_options, print_table, train

import keras_ff as ff
from keras_ff.recipes import tuned_conv, tuned_dense, tuned_ff_conv

NARROW = ((16,), (48,), (96, 96), (128,))
FASHION = {"shift": 1, "flip": True}


def defaults(input_shape, num_classes, steps, backprop):
    layers = [keras.Input(input_shape), *(ff.layers.FFDense(500) for _ in range(3))]
    model = ff.SinglePassClassifier(layers, num_classes)
    model.compile(metrics=["accuracy"])
    return ff.recipes.backprop_twin(model, "adam") if backprop else model


def labelled(*arguments, backprop, **settings):
    """Its twin is that of `tuned_conv`, which has the same convolutions."""
    recipe = functools.partial(tuned_conv, backprop=True) if backprop else tuned_ff_conv
    return recipe(*arguments, **settings)


#: The data, the recipe, its settings and the epochs.
ROWS = {
    "dense defaults, Fashion-MNIST": ("fashion_mnist.npz", defaults, {}, 10),
    "dense, MNIST": ("mnist.npz", tuned_dense, {}, 28),
    "dense, Fashion-MNIST": ("fashion_mnist.npz", tuned_dense, {"dropout": 0.1}, 36),
    "conv, MNIST": ("mnist.npz", tuned_conv, {"stages": NARROW, "shift": 2}, 8),
    "conv, Fashion-MNIST": (
        "fashion_mnist.npz",
        tuned_conv,
        {**FASHION, "stages": ((32,), (96, 96), (192, 192))},
        16,
    ),
    "conv, CIFAR-10 (JPEG)": (
        "cifar10-jpeg",
        tuned_conv,
        {"stages": ((64,), (128,), (256, 256), (256,)), "shift": 3, "flip": True},
        30,
    ),
    "labelled conv, Fashion-MNIST": ("fashion_mnist.npz", labelled, FASHION, 6),
    "labelled conv, CIFAR-10 (JPEG)": ("cifar10-jpeg", labelled, {"flip": True}, 6),
}


def run(options, backprop, source, recipe, settings, epochs):
    data = load(options.data, source, options.validation)
    convolves = recipe in (tuned_conv, labelled)
    keras.config.set_dtype_policy("mixed_bfloat16" if convolves else "float32")
    batch_size = 256 if convolves else 200
    steps = epochs * math.ceil(len(data.x_train) / batch_size)
    start = time.perf_counter()
    model = recipe(data.x_train.shape[1:], data.num_classes, steps, **settings, backprop=backprop)
    found = {**train(model, data, epochs, batch_size), "seconds": time.perf_counter() - start}
    if settings.get("flip"):
        both = (model.predict(x, 200, verbose=0) for x in (data.x_test, data.x_test[:, :, ::-1]))
        found["with mirror images"] = error(sum(both), data.y_test)
    if not backprop:
        goodness = model.predict_goodness(data.x_test)
        found["layers"] = [error(layer, data.y_test) for layer in goodness.swapaxes(0, 1)]
    return {**found, "seconds": round(found["seconds"], 1)}


def main():
    options = parse_options(__doc__, "accuracy")
    table = []
    for row, setting in ROWS.items():
        table.append([row, setting[-1]])
        for method in ("FF", "backprop"):
            names = [f"{row} | {method} | seed {s}" for s in range(1 if "conv" in row else 3)]
            for seed, name in enumerate(names):
                measure = functools.partial(run, options, method == "backprop", *setting)
                options.results.ensure(name, measure, seed=seed)
            runs = [options.results[name] for name in names if name in options.results]
            seconds = f"{np.mean([r['seconds'] for r in runs]):.0f}" if runs else ""
            table[-1] += [", ".join(f"{r['error']:.2f}" for r in runs), seconds]
    print_table(["", "Epochs", "FF", "Seconds", "Backprop twin", "Seconds"], table)


if __name__ == "__main__":
    main()
