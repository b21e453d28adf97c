"""The defaults against their alternatives, on images and tables, as validation error in percent.

    KERAS_BACKEND=jax python benchmarks/defaults.py DATA

Only the last table, of methods that are simply named, looks at a test set.
"""

import functools

import keras
import numpy as np
from common import error, load, parse_options, print_table, train
from sklearn import datasets
from sklearn.model_selection import train_test_split

import keras_ff as ff

GROUPS = {"kind": ff.SinglePassClassifier, "head": "groups"}
VARIANTS = {
    "Defaults": {},
    '`collaboration="previous"`': {"collaboration": "previous"},
    '`collaboration="all"`': {"collaboration": "all"},
    '`negatives="random"`': {"negatives": "random"},
    "`loss=Symmetric(4)`": {"loss": ff.losses.Symmetric(4)},
    '`loss="threshold"`': {"loss": "threshold"},
    '`loss="entropy"`': {"loss": "entropy"},
    "`optimizer=EWAMomentum()`": {"optimizer": ff.optimizers.EWAMomentum},
    '`optimizer="adam"`': {"optimizer": "adam"},
    '`normalization="rms"`': {"normalization": "rms"},
    "`SinglePassClassifier`, defaults": {"kind": ff.SinglePassClassifier},
    'The same, `head="groups"`': GROUPS,
    'Groups, `collaboration="all"`': {**GROUPS, "collaboration": "all"},
    "Backprop twin, Adam": {"twin": True},
}
NAMED = [
    *(("fashion_mnist.npz", loss, 3) for loss in ("auto", "threshold", "entropy")),
    ("fashion_mnist.npz", "auto, calibrated", 1),
    ("cifar10-jpeg", "entropy", 1),
]
COLUMNS = "error", "layers", "calibration"


def table(x, y):
    """Leaves a fifth aside unseen, and validates on a third of the rest."""
    x, _, y, _ = train_test_split(x, y, test_size=0.2, random_state=0, stratify=y)
    x, x_val, y, y_val = train_test_split(x, y, test_size=1 / 3, random_state=0, stratify=y)
    return ff.datasets.Dataset(x, y, x_val, y_val, list(np.unique(y)))


def tasks(folder):
    """Data, width, epochs and batch size by name."""
    return {
        "Fashion-MNIST": (load(folder, "fashion_mnist.npz", True), 500, 5, 200),
        "MNIST": (load(folder, "mnist.npz", True), 500, 5, 200),
        "Digits": (table(*datasets.load_digits(return_X_y=True)), 200, 20, 32),
        "Wine": (table(*datasets.load_wine(return_X_y=True)), 64, 30, 32),
        "Breast cancer": (table(*datasets.load_breast_cancer(return_X_y=True)), 64, 20, 32),
        "Rings": (
            table(*datasets.make_circles(1000, noise=0.08, factor=0.5, random_state=0)),
            64,
            10,
            32,
        ),
    }


def run(
    task,
    kind=ff.FFClassifier,
    optimizer="auto",
    loss="auto",
    normalization="auto",
    twin=False,
    **options,
):
    data, width, epochs, batch_size = task
    layers = [ff.layers.FFDense(width, normalization=normalization) for _ in range(3)]
    model = kind([keras.Input(data.x_train.shape[1:]), *layers], data.num_classes, **options)
    model.compile(optimizer() if callable(optimizer) else optimizer, loss)
    return train(
        ff.recipes.backprop_twin(model, "adam") if twin else model, data, epochs, batch_size
    )


def calibration_error(probabilities, labels, bins=15):
    """The mean gap between confidence and accuracy, in percent, over bins of confidence."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    gaps = np.bincount((confidence * bins).astype(int).clip(max=bins - 1), confidence - right)
    return round(100 * float(np.abs(gaps).sum()) / len(labels), 2)


def named_method(folder, name, loss):
    """3×500 for 5 epochs, with nothing set but the loss."""
    data, held_out = load(folder, name), "calibrated" in loss
    x, y = data.x_train, data.y_train
    cut = len(x) * 9 // 10 if held_out else len(x)
    model = ff.FFClassifier([ff.layers.FFDense(500) for _ in range(3)], data.num_classes)
    model.compile(loss=loss.split(",")[0])
    found = train(model, data._replace(x_train=x[:cut], y_train=y[:cut]), 5, 200)
    goodness = model.predict_goodness(data.x_test)
    found["layers"] = [error(goodness[:, layer], data.y_test) for layer in range(3)]
    if held_out:
        before = calibration_error(model.predict(data.x_test, verbose=0), data.y_test)
        model.calibrate(x[cut:], y[cut:])
        after = calibration_error(model.predict(data.x_test, verbose=0), data.y_test)
        found["calibration"] = [before, after]
    return found


def main():
    options = parse_options(__doc__, "defaults")
    results, by_name = options.results, tasks(options.data)
    for name, task in by_name.items():
        for variant, settings in VARIANTS.items():
            results.ensure(f"{name} | {variant}", functools.partial(run, task, **settings))
    rows = [[v, *(results.error(f"{name} | {v}") for name in by_name)] for v in VARIANTS]
    print_table(["", *by_name], rows)

    rows = []
    for name, loss, seeds in NAMED:
        keys = [f"{name} test | {loss} | seed {seed}" for seed in range(seeds)]
        for seed, key in enumerate(keys):
            results.ensure(key, named_method, options.data, name, loss, seed=seed)
        found = [results.get(key, {}) for key in keys]
        rows.append([name, loss, *([r.get(column) for r in found] for column in COLUMNS)])
    print_table(["Data", "Loss", *COLUMNS], rows)


if __name__ == "__main__":
    main()
