"""Reproduces the table of the collaboration paper.

    KERAS_BACKEND=jax python benchmarks/collaboration.py DATA

It resumes where it stopped, then prints the tables and draws the figures of the docs.
"""

import keras
import numpy as np
from common import IMAGES, load, parse_options, print_table, train
from matplotlib.figure import Figure

import keras_ff as ff

EPOCHS, BATCH_SIZE, PROBE = 50, 200, 500
SOURCES = {
    "MNIST": "mnist.npz",
    "Fashion-MNIST": "fashion_mnist.npz",
    "CIFAR-10 (JPEG)": "cifar10-jpeg",
}
LAYERWISE = {"schedule": ff.Layerwise(EPOCHS)}
FF_ROWS = {
    "FF, layerwise": {"collaboration": "none", **LAYERWISE},
    "FF, joint": {"collaboration": "none"},
    "γ previous, layerwise": {"collaboration": "previous", **LAYERWISE},
    "γ previous, joint": {"collaboration": "previous"},
    "γ all, joint": {"collaboration": "all"},
    "Entropy loss, γ all, joint": {"collaboration": "all", "loss": "entropy"},
}
ROWS = [*FF_ROWS, "Backprop on pairs", "Backprop"]
COMPARED = "FF, joint", "γ all, joint"
SEEDED, SEEDS = (*COMPARED, "γ previous, layerwise"), (0, 1, 2)


def is_long(row):
    return "layerwise" in row


def run_row(options, source, row):
    data = load(options.data, SOURCES[source], options.validation)
    shape = data.x_train.shape[1:], data.num_classes
    if row == "Backprop on pairs":
        return train(ff.recipes.collaboration_paper_pairs(*shape), data, EPOCHS, BATCH_SIZE)
    model = ff.recipes.collaboration_paper(*shape, **FF_ROWS.get(row, {}))
    if row == "Backprop":
        return train(ff.recipes.backprop_twin(model), data, EPOCHS, BATCH_SIZE)
    history = {}

    def watch(epoch):
        goodness = model.predict_goodness(data.x_test[:PROBE])
        history.setdefault("epoch", []).append(epoch)
        for key, values in ff.measures.entropies(goodness, data.y_test[:PROBE]).items():
            history.setdefault(key, []).append([float(f"{v:.4g}") for v in values])

    drawn = source == "Fashion-MNIST" and row in COMPARED
    watcher = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: watch(epoch + 1))
    epochs = EPOCHS * (3 if is_long(row) else 1)
    result = train(model, data, epochs, BATCH_SIZE, callbacks=[watcher] * drawn)
    subsets = ff.measures.subset_errors(
        model.predict_goodness(data.x_test), data.y_test, model=model
    )
    return {**result, "subsets": {k: round(v, 2) for k, v in subsets.items()}, "history": history}


def report(results):
    def error(source, row):
        return results.error(f"{source} | {row} | seed 0")

    print_table(["Method", *SOURCES], [[row, *(error(s, row) for s in SOURCES)] for row in ROWS])
    runs = {row: [results[f"Fashion-MNIST | {row} | seed {s}"] for s in SEEDS] for row in SEEDED}
    errors = {row: [run["error"] for run in seeded] for row, seeded in runs.items()}
    print_table(
        ["Fashion-MNIST", *(f"Seed {seed}" for seed in SEEDS), "Mean"],
        [[row, *found, f"{np.mean(found):.2f}"] for row, found in errors.items()],
    )

    figure = Figure((12, 7), layout="constrained")
    for ax, source in zip(figure.subplots(len(SOURCES)), SOURCES, strict=True):
        rows = "FF, joint", "γ previous, joint", "γ all, joint"
        subsets = {row: results[f"{source} | {row} | seed 0"]["subsets"] for row in rows}
        ff.plots.subset_errors(subsets, ax).set(title=source, yscale="log", ylim=(1, 1000))
        ax.set_yticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
        ax.minorticks_off()
        ax.legend(ncols=3, frameon=False, loc="upper center")
    figure.savefig(IMAGES / "layer_subsets.png", dpi=90)

    figure = Figure((9, 6.5), layout="constrained")
    grid = figure.subplots(2, 2, sharey="col")
    for axes, row in zip(grid, COMPARED, strict=True):
        ff.plots.entropy(runs[row][0]["history"], axes)
        for ax in axes:
            ax.set_title(row)
    figure.savefig(IMAGES / "entropy.png", dpi=90)


def main():
    options = parse_options(__doc__, "collaboration")
    runs = [(source, row, 0) for source in ("MNIST", "Fashion-MNIST") for row in ROWS]
    runs += [("CIFAR-10 (JPEG)", row, 0) for row in ROWS if not is_long(row)]
    runs += [("Fashion-MNIST", row, seed) for row in SEEDED for seed in SEEDS[1:]]
    for source, row, seed in runs:
        name = f"{source} | {row} | seed {seed}"
        options.results.ensure(name, run_row, options, source, row, seed=seed)
    if not options.only:
        report(options.results)


if __name__ == "__main__":
    main()
