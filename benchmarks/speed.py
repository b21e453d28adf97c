"""Times keras_ff beside FFLib, plain PyTorch, backprop and the matrix products, in one run.

pip install torch jax && pip install --no-deps fflib
python benchmarks/speed.py DATA/mnist.npz
"""

import argparse
import functools
import re
import timeit
from itertools import pairwise

import keras
import networks
import numpy as np
import peers
from common import describe_machine, on_each_backend, race
from peers import in_worker

import keras_ff as ff
from keras_ff.backend import dtype_policy


def first(data, samples):
    return data._replace(x_train=data.x_train[:samples], y_train=data.y_train[:samples])


def epoch(model, data, batch_size):
    return lambda: model.fit(data.x_train, data.y_train, batch_size, verbose=0)


def like_fflib(widths, classes):
    layers = [ff.layers.FFDense(width, normalization="unit") for width in widths]
    model = ff.FFClassifier(layers, classes, negatives="random")
    model.compile(keras.optimizers.Adam(1e-3), ff.losses.Threshold(2.0))
    return model


def with_defaults(widths, classes):
    model = ff.FFClassifier(map(ff.layers.FFDense, widths), classes)
    model.compile(metrics=["accuracy"])
    return model


def beside_fflib(data, rounds, widths=(500, 500, 500)):
    in_worker(peers.prepare, peers.fflib_jobs, data, widths, 200)()
    train, predict = ({"FFLib": in_worker(peers.run, job)} for job in ("train", "predict"))
    for name, make in {
        "same algorithm": like_fflib,
        "defaults and accuracy": with_defaults,
    }.items():
        model = make(widths, data.num_classes)
        train[name] = epoch(model, data, 200)
        predict[name] = lambda model=model: model.predict(data.x_test, 200, verbose=0)
    with dtype_policy("mixed_bfloat16"):
        train["same algorithm, bfloat16"] = epoch(like_fflib(widths, data.num_classes), data, 200)
    race(f"Train 3×500 on {len(data.x_train):,}", train, rounds)
    race(f"Predict {len(data.x_test):,}", predict, rounds)


def beside_the_limit(data, rounds, widths=(1000, 1000, 1000)):
    """The products that a step cannot avoid, as that much work on large matrices."""
    import jax
    import torch

    # Forward and for the gradient; the first product serves the positive and the negative.
    products = 2 * data.x_train[0].size * widths[0] + sum(4 * a * b for a, b in pairwise(widths))
    square = np.ones((2000, 2000), "float32")
    left = np.ones((round(products * len(data.x_train) / square.size / 10), 2000), "float32")
    on_xla = jax.numpy.array(left), jax.numpy.array(square)
    engines = {
        "XLA": lambda: jax.numpy.matmul(*on_xla).block_until_ready(),
        "NumPy": lambda: left @ square,
        "PyTorch": lambda: torch.from_numpy(left) @ torch.from_numpy(square),
    }
    jobs = {name: lambda f=f: timeit.timeit(f, number=10) for name, f in engines.items()}
    jobs["keras_ff"] = epoch(like_fflib(widths, data.num_classes), data, 200)
    work = f"Train 3×1000, {2 * products * len(data.x_train) / 1e9:.0f} GFLOP"
    race(work, jobs, rounds)


def beside_stock_fit(name, make, x, y, batch_size, rounds):
    jobs = {}
    for method, model in {"backprop": make(), "4 blocks": ff.localize(make(), 4)}.items():
        model.compile("adamw", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        jobs[method] = lambda model=model: model.fit(x, y, batch_size, verbose=0)
    race(f"Train {name} on {len(x):,}", jobs, rounds)


def localized(rounds, scale):
    rng = np.random.default_rng(0)
    images = rng.random((512 * scale, 32, 32, 3), "float32")
    labels, tokens = np.arange(len(images)) % 10, rng.integers(65, size=(320 * scale, 64))
    beside_stock_fit("ResNet-20", networks.resnet20, images, labels, 128, rounds)
    make = functools.partial(networks.character_transformer, 65, 64)
    beside_stock_fit("the transformer", make, tokens, tokens, 32, rounds)


def first_step(depth):
    model = with_defaults([64] * depth, 10)
    model.build((None, 64))
    x, y = np.random.default_rng(0).random((32, 64)), np.arange(32) % 10
    jobs = {"backprop": ff.recipes.backprop_twin(model), "keras_ff": model}
    race(f"{depth} layers", {k: lambda m=m: m.train_on_batch(x, y) for k, m in jobs.items()}, 1)


def beside_plain_pytorch(data, rounds):
    model = ff.recipes.hinton_readout(data.x_train.shape[1:], data.num_classes, steps=10_000)
    in_worker(peers.prepare, peers.plain_readout_job, data, (1000, 1000, 1000), 100)()
    jobs = {"plain PyTorch": in_worker(peers.run, "train"), "keras_ff": epoch(model, data, 100)}
    race(f"Hinton's read-out recipe on {len(data.x_train):,}", jobs, rounds)


def beside_backprop(name, model, data, batch_size, rounds):
    twin = ff.recipes.backprop_twin(model)
    jobs = {
        "backprop": epoch(twin, data, batch_size),
        "single pass": epoch(model, data, batch_size),
    }
    race(f"Train {name} on {len(data.x_train):,}", jobs, rounds)


def single_pass(data, rounds, scale):
    shape, classes = data.x_train.shape[1:], data.num_classes
    dense = [keras.Input(shape), *(ff.layers.FFDense(500) for _ in range(3))]
    for name, layers, samples, batch_size in [
        ("3×500", dense, 20_000, 200),
        ("four convolutions", networks.four_convolutions(shape), 2560, 128),
    ]:
        model = ff.SinglePassClassifier(layers, classes)
        model.compile(metrics=["accuracy"])
        beside_backprop(name, model, first(data, samples * scale), batch_size, rounds)
    conv = ff.recipes.tuned_conv(shape, classes, steps=10_000, shift=0)
    beside_backprop("tuned_conv", conv, first(data, 1280 * scale), 128, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=int, default=1, help="more samples beside backprop")
    parser.add_argument("--this-backend", action="store_true", help="time no other")
    parser.add_argument("--only", default="", help="run only the parts that match this pattern")
    options = parser.parse_args()
    if not options.this_backend:
        return on_each_backend("tensorflow", "jax", "torch")
    data, rounds = ff.datasets.load(options.source), options.rounds
    print(describe_machine())
    parts = {
        "fflib": lambda: beside_fflib(first(data, 20_000), rounds),
        "limit": lambda: beside_the_limit(first(data, 10_000), rounds),
        "pytorch": lambda: beside_plain_pytorch(first(data, 5000), rounds),
        "single pass": lambda: single_pass(data, rounds, options.scale),
        "localize": lambda: localized(rounds, options.scale),
        "first step": lambda: [first_step(depth) for depth in (25, 100)],
    }
    for name, part in parts.items():
        if re.search(options.only, name):
            part()
    peers.WORKER.shutdown()


if __name__ == "__main__":
    main()
