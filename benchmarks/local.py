"""`localize` beside backprop and frozen layers, with the same epochs and the same settings.

    python benchmarks/local.py DATA --only housing

DATA also needs california_housing.csv.gz, shakespeare.txt.gz and banking77_{train,test}.csv.gz.
Fine-tuning needs keras-hub and tokenizers 1, and downloads its models from the Hugging Face hub.
"""

import gzip
import math
import time
from pathlib import Path

import keras
import networks
import numpy as np
import pandas as pd
from common import error, load, parse_options, print_table
from sklearn.ensemble import HistGradientBoostingRegressor

import keras_ff as ff
from keras_ff.recipes.parts import adamw


def train(model, blocks, data, epochs, batch_size, rate, measure=error):
    """Trains `model` by backprop if `blocks` is `None`. Measures the model itself, and the vote."""
    x, y, x_test, y_test = data
    options = blocks if isinstance(blocks, dict) else {"blocks": blocks}
    trainer = model if blocks is None else ff.localize(model, **options)
    optimizer = adamw(rate, epochs * math.ceil(len(y) / batch_size), 0.05, warm_up=0.1)
    trainer.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    start = time.perf_counter()
    trainer.fit(x, y, batch_size=batch_size, epochs=epochs, verbose=0)
    found = {"seconds": round(time.perf_counter() - start, 1), "epochs": epochs, "rate": rate}
    for name, each in {"error": model, "vote": None if blocks is None else trainer}.items():
        if each is not None:
            scores = each.predict(x_test, batch_size=128, verbose=0)
            found[name] = measure(scores.astype("float32"), y_test)
    return found


def freeze(model, until):
    for layer in model._flatten_layers(recursive=False, include_self=False):
        layer.trainable = False
        if layer.name == until:
            return


def resnet20(options, blocks):
    keras.config.set_dtype_policy("mixed_bfloat16")
    data = load(options.data, "cifar10-jpeg", options.validation)
    return train(networks.resnet20(), blocks, data[:4], 4, 128, 1e-2)


def resnet18(options, blocks, frozen=False):
    import keras_hub

    keras.config.set_dtype_policy("mixed_bfloat16")
    backbone = keras_hub.models.Backbone.from_preset("hf://timm/resnet18.a1_in1k")
    for layer in backbone.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.9
    if frozen:
        freeze(backbone, until="stack2_block1_out")
    scaling = [keras.layers.Resizing(64, 64), keras.layers.Rescaling(1 / 58, -2)]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(10, dtype="float32")]
    model = keras.Sequential([keras.Input((32, 32, 3)), *scaling, backbone, *head])
    x, y, x_test, y_test, _ = load(options.data, "cifar10-jpeg", options.validation)
    return train(model, blocks, (x[:10_000], y[:10_000], x_test[:5000], y_test[:5000]), 3, 64, 2e-3)


def distilbert(options, blocks, frozen=False):
    import keras_hub
    from tokenizers import Tokenizer

    keras.config.set_dtype_policy("mixed_bfloat16")
    name = "distilbert/distilbert-base-uncased"
    backbone = keras_hub.models.Backbone.from_preset(f"hf://{name}")
    model = keras_hub.models.DistilBertTextClassifier(backbone, 77)
    if frozen:
        freeze(backbone, until="transformer_layer_3")
    tokenizer = Tokenizer.from_pretrained(name).compile()
    texts, test = (
        pd.read_csv(Path(options.data) / f"banking77_{s}.csv.gz") for s in ("train", "test")
    )
    texts, classes, data = texts.sample(frac=1, random_state=0), sorted(set(test.iloc[:, 1])), []
    for frame in (texts[:5000], texts[-2000:] if options.validation else test):
        ids = [each.ids for each in tokenizer.encode_batch(frame.iloc[:, 0].tolist())]
        ids = keras.utils.pad_sequences(ids, 24, padding="post", truncating="post")
        data += [
            {"token_ids": ids, "padding_mask": ids > 0},
            np.searchsorted(classes, frame.iloc[:, 1]),
        ]
    return train(model, blocks, data, 2, 64, 3e-4)


def shakespeare(options, blocks, length=64):
    text = gzip.decompress((Path(options.data) / "shakespeare.txt.gz").read_bytes())
    characters, ids = np.unique(np.frombuffer(text, "uint8"), return_inverse=True)
    ids = ids[: len(ids) * 9 // 10] if options.validation else ids
    seen, held_out = (
        np.lib.stride_tricks.sliding_window_view(part, length + 1)
        for part in np.split(ids, [len(ids) * 9 // 10])
    )
    seen, held_out = np.random.default_rng(0).choice(seen, 32_000), held_out[::length]

    def nats(logits, y):
        return round(float(keras.losses.SparseCategoricalCrossentropy(True)(y, logits)), 3)

    data = seen[:, :-1], seen[:, 1:], held_out[:, :-1], held_out[:, 1:]
    model = networks.character_transformer(len(characters), length)
    return train(model, blocks, data, 1, 32, 5e-3 if blocks is None else 1e-2, nats)


def housing(options, blocks, seed):
    frame = pd.read_csv(Path(options.data) / "california_housing.csv.gz").sample(
        frac=1, random_state=0
    )
    frame = frame[: len(frame) * 4 // 5] if options.validation else frame
    y, cut = frame.pop("median_house_value"), len(frame) * 4 // 5
    estimator = ff.wrappers.ForwardForwardRegressor(blocks=blocks, random_state=seed)
    if blocks is None:
        frame = frame.astype({"ocean_proximity": "category"})
        estimator = HistGradientBoostingRegressor(random_state=seed)
    start = time.perf_counter()
    estimator.fit(frame[:cut], y[:cut])
    found = {"seconds": round(time.perf_counter() - start, 1)}

    def thousands():
        return round(
            float(np.sqrt(np.mean((estimator.predict(frame[cut:]) - y[cut:]) ** 2))) / 1e3, 1
        )

    if blocks == 3:
        found["vote"], estimator.model_ = thousands(), estimator.model_.model
    return {**found, "error": thousands()}


RUNS = {
    **{
        f"housing | {name} | seed {seed}": (housing, blocks, seed)
        for name, blocks in {"boosted trees": None, "backprop": 1, "3 blocks": 3}.items()
        for seed in range(3)
    },
    **{
        f"shakespeare | {name} | seed {seed}": (shakespeare, blocks)
        for seed in range(3)
        for name, blocks in {"backprop": None, "2 blocks": 2, "4 blocks": 4}.items()
    },
    "resnet20 | backprop": (resnet20, None),
    "resnet20 | 4 blocks": (resnet20, 4),
    "resnet20 | 4 blocks, distilled": (resnet20, {"blocks": 4, "distillation": 1}),
    "resnet18 | backprop": (resnet18, None),
    "resnet18 | 4 blocks": (resnet18, 4),
    "resnet18 | 4 blocks, distilled": (resnet18, {"blocks": 4, "distillation": 1}),
    "resnet18 | frozen": (resnet18, None, True),
    "distilbert | backprop": (distilbert, None),
    "distilbert | 3 blocks, distilled": (distilbert, {"blocks": 3, "distillation": 1}),
    "distilbert | frozen": (distilbert, None, True),
}


def main():
    options = parse_options(__doc__, "local")
    for name, (run, *arguments) in RUNS.items():
        keras.config.set_dtype_policy("float32")
        seed = int(name[-1]) if "seed" in name else 0
        options.results.ensure(name, run, options, *arguments, seed=seed)
    columns = "error", "vote", "seconds"
    rows = [[name, *(found.get(c, "") for c in columns)] for name, found in options.results.items()]
    print_table(["", "The model itself", "The vote", "Seconds"], rows)


if __name__ == "__main__":
    main()
