"""Four convolutions under a plain `compile()`, with each form of γ, as validation error in percent.

    python benchmarks/depth.py DATA

Each run trains on 20,000 images for 3 epochs. The photos are 5,000 of CIFAR-10's, enlarged.
"""

import keras
import numpy as np
from common import error, load, parse_options, print_table
from networks import four_convolutions

import keras_ff as ff
from keras_ff.recipes.parts import adamw

EPOCHS, BATCH_SIZE = 3, 128
FORMS = {
    "none": "none",
    "previous": "previous",
    "all": "all",
    "all, heads only": ff.Collaboration("all", heads_only=True),
}


def make(kind, shape, steps, setting):
    """`setting` names a form of γ, or for backprop it is the learning rate."""
    if kind in ("FFClassifier", "SinglePassClassifier"):
        model = getattr(ff, kind)(four_convolutions(shape), 10, FORMS[setting])
        model.compile()
        return model
    model = make("SinglePassClassifier", shape, steps, "none")
    if kind == "backprop, normalised":
        layers = four_convolutions(shape)
        for index in range(len(layers) - 1, 1, -2):
            layers.insert(index, keras.layers.BatchNormalization(momentum=0.9))
        model = ff.SinglePassClassifier(layers, 10)
        model.compile()
    if "backprop" in kind:
        return ff.recipes.backprop_twin(model, adamw(setting, steps, 0.05, warm_up=0.05))
    twin = ff.recipes.backprop_twin(model)
    plain = keras.Sequential(
        [keras.Input(shape), keras.layers.Rescaling(1 / 78, -1.5), *twin.layers[1:]]
    )
    gamma = FORMS.get(setting, "none")
    local = ff.localize(plain, 4, collaboration=gamma, distillation=setting == "distilled")
    local.compile(adamw(3e-3, steps, 0.05, warm_up=0.05), twin.loss)
    return local


def run(folder, source, kind, setting):
    x, y, x_val, y_val, _ = load(folder, source.replace("photos", "cifar10-jpeg"), validation=True)
    x, y = x[:20_000], y[:20_000]
    if source == "photos":
        x, x_val = (part.repeat(3, 1).repeat(3, 2) for part in (x[:5000], x_val[:2000]))
        y, y_val = y[:5000], y_val[:2000]
    model = make(kind, x.shape[1:], EPOCHS * -(-len(x) // BATCH_SIZE), setting)
    model.fit(x, y, BATCH_SIZE, EPOCHS, verbose=0)
    if "backprop" in kind:
        return {"error": error(model.predict(x_val, 200, verbose=0), y_val)}
    goodness = model.predict_goodness(x_val)
    return {
        "error": error(keras.ops.convert_to_numpy(model.vote(goodness)), y_val),
        "layers": [error(layer, y_val) for layer in goodness.swapaxes(0, 1)],
    }


def rows():
    """The data, the model, its setting, and the number of seeds."""
    forms = {
        "FFClassifier": ["none", "previous", "all"],
        "SinglePassClassifier": list(FORMS),
        "localize": ["none", "distilled", "previous"],
        "backprop": [1e-3, 3e-3, 1e-2],
        "backprop, normalised": [1e-3, 3e-3],
    }
    for kind, settings in forms.items():
        yield from (("cifar10-jpeg", kind, setting, 3) for setting in settings)
    for source in ("fashion_mnist.npz", "photos"):
        yield from ((source, kind, "none", 1) for kind in list(forms)[:2])
        yield source, "backprop", 3e-3, 1


def main():
    options, table = parse_options(__doc__, "depth"), []
    keras.config.set_dtype_policy("mixed_bfloat16")
    for *row, seeds in rows():
        names = [" | ".join(map(str, [*row, f"seed {seed}"])) for seed in range(seeds)]
        for seed, name in enumerate(names):
            options.results.ensure(name, run, options.data, *row, seed=seed)
        if runs := [options.results[name] for name in names if name in options.results]:
            errors = [found["error"] for found in runs]
            layers = np.mean([found.get("layers", []) for found in runs], axis=0)
            alone = ", ".join(f"{value:.0f}" for value in layers)
            table.append([*row, alone, ", ".join(map(str, errors)), f"{np.mean(errors):.1f}"])
    print_table(["Data", "Model", "γ or rate", "Each layer alone", "By seed", "Mean"], table)


if __name__ == "__main__":
    main()
