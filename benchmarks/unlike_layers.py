"""Does collaboration help layers that differ in goodness and in loss?

    python benchmarks/unlike_layers.py DATA

The collaboration paper's set-up on Fashion-MNIST. It chooses a rule, so it never sees the test set.
"""

import keras
from common import load, parse_options, print_table, train

import keras_ff as ff

EPOCHS = 15
SQUARES, ABSOLUTES, MEAN = "sum_of_squares", "sum_of_absolutes", "mean_of_squares"
MIXES = {
    "Alike": [(SQUARES, "threshold")] * 3,
    "Goodness differs, symmetric loss": [(SQUARES, "auto"), (ABSOLUTES, "auto"), (MEAN, "auto")],
    "Goodness differs": [(SQUARES, "threshold"), (ABSOLUTES, "threshold"), (SQUARES, "threshold")],
    "Loss differs": [(SQUARES, "threshold"), (SQUARES, "entropy"), (SQUARES, "auto")],
    "Both differ": [(ABSOLUTES, "threshold"), (SQUARES, "entropy"), (MEAN, "auto")],
}
MODES = "none", "previous", "all"


def run(data, mix, collaboration):
    layers = [
        ff.layers.FFDense(500, normalization="unit", goodness=g, loss=loss) for g, loss in mix
    ]
    model = ff.FFClassifier(layers, 10, collaboration, negatives="random", label_scale=1.0)
    model.compile(keras.optimizers.Adam(1e-3))
    return train(model, data, EPOCHS, 200)


def main():
    options = parse_options(__doc__, "unlike_layers")
    data, rows = load(options.data, "fashion_mnist.npz", validation=True), []
    for name, mix in MIXES.items():
        unlike = len({goodness for goodness, _ in mix}) > 1
        for rescale in [False, True] if unlike else [False]:
            keys = [f"{name} | rescale={rescale} | {mode}" for mode in MODES]
            for key, mode in zip(keys, MODES, strict=True):
                options.results.ensure(key, run, data, mix, ff.Collaboration(mode, rescale))
            rows.append([name, rescale, *map(options.results.error, keys)])
    print_table(["Layers", "`rescale`", *(f"γ {mode}" for mode in MODES)], rows)


if __name__ == "__main__":
    main()
