"""Peak memory of a training step against depth, beside backpropagation. It needs glibc.

    python benchmarks/memory.py

Each figure is the most bytes that the process had in use during a step, less those in use between
steps (weights and optimizer state) and less one copy of the weights, for the gradients.
"""

import argparse
import ctypes
import gc
import os
import threading
import time

import keras
import numpy as np
from common import IMAGES, RESULTS, Results, on_each_backend, print_table
from matplotlib.figure import Figure
from networks import Rematerialized

import keras_ff as ff
from keras_ff.plots import style

BACKENDS = ("tensorflow", "jax", "torch")
DEPTHS = (4, 32)
METHODS = ("γ none", "γ previous", "γ all", "backprop", "backprop, remat")
#: The shape of a batch, and a layer whose output takes 4 MiB.
KINDS = {
    "dense": ((8192, 128), lambda: ff.layers.FFDense(128)),
    "convolutional": ((64, 32, 32, 16), lambda: ff.layers.FFConv2D(16, 3, padding="same")),
}


class HeapInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ["a", "b", "c", "d", "mapped", "e", "f", "used", "g", "h"]
    ]


mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = HeapInfo


def bytes_in_use():
    info = mallinfo()
    return info.mapped + info.used


def peak_during(job):
    if keras.config.backend() == "tensorflow":
        # It allocates from a pool of its own, which the C library sees as always in use.
        from tensorflow.config import experimental

        experimental.reset_memory_stats("CPU:0")
        before = experimental.get_memory_info("CPU:0")["current"]
        job()
        return experimental.get_memory_info("CPU:0")["peak"] - before
    samples, done = [bytes_in_use()], threading.Event()

    def watch():
        while not done.is_set():
            samples.append(bytes_in_use())
            time.sleep(1e-4)

    watcher = threading.Thread(target=watch)
    watcher.start()
    job()
    done.set()
    watcher.join()
    return max(samples) - samples[0]


def build(kind, method, depth):
    shape, layer = KINDS[kind]
    mode = method.removeprefix("γ ") if method.startswith("γ") else "none"
    stack = [keras.Input(shape[1:]), *(layer() for _ in range(depth))]
    model = ff.SinglePassClassifier(stack, 4, mode)
    model.compile("sgd")
    if method.startswith("γ"):
        return model
    twin = ff.recipes.backprop_twin(model)
    if "remat" in method:
        first, *hidden, flatten, last = twin.layers
        # Segments of about the square root of the depth keep the least.
        cuts = np.array_split(range(len(hidden)), round(depth**0.5))
        segments = [Rematerialized([hidden[i] for i in cut]) for cut in cuts]
        twin = keras.Sequential([keras.Input(shape[1:]), first, *segments, flatten, last])
        twin.compile("sgd", "sparse_categorical_crossentropy")
    return twin


def measure(kind, method, depth):
    model, rng = build(kind, method, depth), np.random.default_rng(0)
    x = rng.normal(size=KINDS[kind][0]).astype("float32")
    y = rng.integers(4, size=len(x))
    model.train_on_batch(x, y)
    gc.collect()
    peak = peak_during(lambda: model.train_on_batch(x, y))
    gradients = 4 * sum(np.prod(weight.shape) for weight in model.trainable_weights)
    return {"MiB": round(float(peak - gradients) / 2**20, 1)}


def report(results):
    def curve(backend, kind, method):
        return [results[f"{backend} | {kind} | {method} | {depth}"]["MiB"] for depth in DEPTHS]

    columns = [(backend, kind) for kind in KINDS for backend in BACKENDS]
    rows = [[m, *(" → ".join(f"{v:.0f}" for v in curve(*c, m)) for c in columns)] for m in METHODS]
    print_table([f"MiB at depths {DEPTHS}", *(", ".join(column) for column in columns)], rows)
    figure = Figure((11, 6), layout="constrained")
    axes = figure.subplots(2, 3, sharex=True, sharey="row").ravel()
    for column, ax in zip(columns, axes, strict=True):
        for method, colour in zip(METHODS, style.colours(len(METHODS)), strict=True):
            ax.plot(DEPTHS, curve(*column, method), "o-", color=colour, label=method)
        ax.set(xticks=DEPTHS)
        style.finish(ax, "Layers", "Peak memory of a step, MiB", ax is axes[0], ", ".join(column))
    for ax in axes:
        ax.set_ylim(bottom=0)
    figure.savefig(IMAGES / "memory.png", dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", default=RESULTS / "memory.json")
    parser.add_argument("--this-backend", action="store_true", help="measure no other")
    options = parser.parse_args()
    if options.this_backend:
        results = Results(options.results)
        for kind in KINDS:
            for method in METHODS:
                for depth in DEPTHS:
                    name = f"{keras.config.backend()} | {kind} | {method} | {depth}"
                    results.ensure(name, measure, kind, method, depth)
        return
    # TensorFlow counts its memory only in a pool, which on some processors it must be asked for.
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
    on_each_backend(*BACKENDS)
    report(Results(options.results))


if __name__ == "__main__":
    main()
