"""EWAMomentum against Adam on the default FF model, each at its best learning rate.

    python benchmarks/optimizers.py DATA

The rates are chosen on validation data; the best of each then meets the test set with three seeds.
"""

import keras
from common import load, parse_options, print_table, train

import keras_ff as ff

EPOCHS, BATCH_SIZE = 10, 200
RATES = {
    keras.optimizers.Adam: (1e-3, 3e-3, 1e-2, 3e-2),
    ff.optimizers.EWAMomentum: (1.0, 3.0, 10.0, 30.0),
}


def run(data, kind, peak):
    model = ff.FFClassifier([ff.layers.FFDense(500) for _ in range(3)], data.num_classes)
    steps = EPOCHS * len(data.x_train) // BATCH_SIZE
    model.compile(kind(keras.optimizers.schedules.CosineDecay(peak, steps)))
    return train(model, data, EPOCHS, BATCH_SIZE)


def main():
    options = parse_options(__doc__, "optimizers")
    results, rows = options.results, []
    validation, test = (load(options.data, "fashion_mnist.npz", held) for held in (True, False))
    for kind, rates in RATES.items():
        names = {rate: f"{kind.__name__} | {rate} | validation" for rate in rates}
        for rate, name in names.items():
            results.ensure(name, run, validation, kind, rate)
        errors = {rate: results.error(name) for rate, name in names.items()}
        best = min(errors, key=errors.get)
        seeded = [f"{kind.__name__} | {best} | test, seed {seed}" for seed in range(3)]
        for seed, name in enumerate(seeded):
            results.ensure(name, run, test, kind, best, seed=seed)
        tried = ", ".join(f"{rate:g}: {error}" for rate, error in errors.items())
        rows.append([kind.__name__, tried, best, ", ".join(str(results.error(n)) for n in seeded)])
    print_table(["Optimizer", "Validation error by rate", "Best rate", "Test error"], rows)


if __name__ == "__main__":
    main()
