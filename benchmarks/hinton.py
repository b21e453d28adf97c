"""Hinton's models on MNIST.

python benchmarks/hinton.py DATA
"""

import functools
import time

import keras
from common import error, load, parse_options, print_table, train

import keras_ff as ff

BATCH_SIZE, PROBE_EPOCHS = 200, 20


def steps(data, epochs):
    return epochs * len(data.x_train) // BATCH_SIZE


def classify(recipe, data, epochs, **settings):
    model = recipe(data.x_train.shape[1:], data.num_classes, steps(data, epochs), **settings)
    result = train(model, data, epochs, BATCH_SIZE)
    if getattr(model, "readout", None) is not None:
        result["readout"] = error(model.predict_readout(data.x_test), data.y_test)
    return result


def probe(data, epochs):
    """The error of a softmax on the encoder's features. The encoder never sees a label."""
    encoder = ff.recipes.hinton_unsupervised(data.x_train.shape[1:], steps(data, epochs) or 1)
    if epochs:
        encoder.fit(data.x_train, batch_size=BATCH_SIZE, epochs=epochs, verbose=0)
    x_train, x_test = (encoder.predict(x, verbose=0) for x in (data.x_train, data.x_test))
    mean = x_train.mean(axis=0)
    softmax = keras.Sequential(
        [keras.layers.Dense(data.num_classes, "softmax", kernel_initializer="zeros")]
    )
    rate = keras.optimizers.schedules.CosineDecay(3e-3, steps(data, PROBE_EPOCHS))
    softmax.compile(
        keras.optimizers.AdamW(rate, weight_decay=0.1), "sparse_categorical_crossentropy"
    )
    features = data._replace(x_train=x_train - mean, x_test=x_test - mean)
    return {**train(softmax, features, PROBE_EPOCHS, BATCH_SIZE), "epochs": epochs}


ROWS = {
    "Supervised": (functools.partial(classify, ff.recipes.hinton_supervised), 50),
    "Supervised, jitter": (
        functools.partial(classify, ff.recipes.hinton_supervised, jitter=2),
        80,
    ),
    "Read-out": (functools.partial(classify, ff.recipes.hinton_readout), 20),
    "Unsupervised, linear probe": (probe, 12),
    "The same network untrained": (probe, 0),
    "Recurrent": (functools.partial(classify, ff.recipes.hinton_recurrent), 25),
}


def timed(run, data, epochs):
    start = time.perf_counter()
    return {**run(data, epochs), "minutes": round((time.perf_counter() - start) / 60, 1)}


def main():
    options = parse_options(__doc__, "hinton")
    data = load(options.data, "mnist.npz", options.validation)
    for name, (run, epochs) in ROWS.items():
        options.results.ensure(name, timed, run, data, epochs)
    columns = "epochs", "minutes", "error", "readout"
    rows = [[name, *(row.get(c, "") for c in columns)] for name, row in options.results.items()]
    print_table(["Model", *columns], rows)


if __name__ == "__main__":
    main()
