"""The whole process's peak memory over an idle one, each run in a process of its own.

    python benchmarks/process_memory.py . --only tensorflow

The peak counts building, weights, gradients, optimizer state, compiling and every step. A layerwise
run trains its first three blocks in turn. It needs Linux, and keras-hub for BERT.
"""

import contextlib
import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time

import keras
import networks
import numpy as np
import psutil
from common import IMAGES, describe_machine, parse_options, print_table
from matplotlib.figure import Figure

import keras_ff as ff
from keras_ff.plots import style

#: Backprop with the two savings of ours that do not come from learning locally.
HELPED = "backprop, fused and trimmed"
#: The network, the method, and the size of the batches that add up to one update of 32 samples.
#: Backprop accumulates their gradients, and `localize` takes them as micro-batches.
RUNS = [
    *(("mlp", "backprop", size) for size in (32, 4, 1)),
    *(("mlp", method, 32) for method in ("rematerialised", "LoRA", "frozen", "joint", "layerwise")),
    *(("mlp", method, 4) for method in ("rematerialised", "joint", "layerwise")),
    *(("bert", method, 4) for method in ("backprop", "joint", "layerwise")),
    ("mlp", "layerwise", 1),
    *(("bert", method, 1) for method in ("backprop", "layerwise")),
    *(("resnet50", method, 32) for method in ("backprop", "joint")),
    *((network, HELPED, size) for network, size in (("mlp", 1), ("bert", 1), ("resnet50", 32))),
]
LOCAL = "joint", "layerwise"
# Only PyTorch asks the system for no more memory than it uses, so a cap is shown there.
CAP = 1000
CAPPED = [("mlp", "backprop", 1, CAP), ("mlp", "layerwise", 4, CAP)]


def build(network, method):
    rng = np.random.default_rng(0)
    if network == "bert":
        import keras_hub

        backbone = keras_hub.models.BertBackbone(30522, 12, 12, 768, 3072)
        model, ids = (
            keras_hub.models.BertTextClassifier(backbone, 10),
            rng.integers(9999, size=(32, 128)),
        )
        return model, {"token_ids": ids, "segment_ids": 0 * ids, "padding_mask": ids >= 0}
    if network == "mlp":
        model = networks.wide_mlp(rematerialized=method == "rematerialised")
    else:
        model = keras.applications.ResNet50(weights=None, classes=10, classifier_activation=None)
    for block in model.layers[1:-4] if method == "frozen" else []:
        block.trainable = False
    for block in model.layers[1:-2] if method == "LoRA" else []:
        for layer in block.layers[2:4]:
            layer.enable_lora(8)
    return model, rng.random((32, *model.input_shape[1:]), "float32")


def fit(model, method, x, y, **options):
    with contextlib.ExitStack() as stack:
        if method == HELPED:
            stack.enter_context(ff.backend.trimming())
            stack.enter_context(ff.backend.fusing(model))
        model.fit(x, y, verbose=0, **options)


def warmed_up(network, method, size, accumulate=True):
    """A model that has compiled its step, with the arguments of a `fit` that makes one update."""
    (model, x), y = build(network, method), np.arange(32) % 10
    if method in LOCAL:
        schedule = ff.Layerwise(1) if method == "layerwise" else "joint"
        blocks, micro = 16 if network == "resnet50" else 12, size if size < 32 else None
        model, size = ff.localize(model, blocks, schedule=schedule, micro_batch_size=micro), 32
    steps = 32 // size if accumulate and size < 32 else None
    optimizer = keras.optimizers.AdamW(gradient_accumulation_steps=steps)
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    fit(model, method, x, y, batch_size=size, epochs=3 if method == "layerwise" else 1)
    # The last block that learned takes one more update, which compiles nothing.
    if method == "layerwise":
        model.epochs_done.assign(2)
    return model, x, y, size


def measure(network, method, size, cap=None):
    if network == "bert":
        # An idle process has its libraries. This one imports TensorFlow, on any backend.
        importlib.import_module("keras_hub")
    keras.ops.convert_to_numpy(keras.ops.ones(1))
    idle = psutil.Process().memory_info()

    def peak():
        return round((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - idle.rss) / 2**20)

    if cap:
        resource.setrlimit(resource.RLIMIT_DATA, (idle.data + cap * 2**20,) * 2)
    # Under a cap, backprop is spared even the sums of accumulation.
    model, x, y, size = warmed_up(network, method, size, accumulate=not cap)
    # The clock stops at the last batch, since Keras's pipeline can stall after it.
    ticks = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: ticks.append(time.perf_counter())
    )
    fit(model, method, x, y, batch_size=size, callbacks=[clock])
    found = {"MiB": peak(), "seconds": round(ticks[-1] - ticks[0], 1)}
    if method in LOCAL:
        model.evaluate(x, y, verbose=0)
        with tempfile.TemporaryDirectory() as folder:
            model.save(f"{folder}/model.keras")
        found["with validation and saving"] = peak()
    return found | {"machine": describe_machine()}


def in_a_process(backend, run):
    command = [sys.executable, __file__, "--one", json.dumps(run)]
    done = subprocess.run(
        command, env=os.environ | {"KERAS_BACKEND": backend}, capture_output=True, text=True
    )
    if "can't allocate memory" in done.stderr:
        return {"MiB": "out of memory"}
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def draw(results):
    figure = Figure((7, 5.5), layout="constrained")
    ax, (ours, theirs) = figure.subplots(), style.colours(2)
    for name, found in results.items():
        backend, network, method, size, *_ = name.split(" | ")
        if (backend, network) == ("tensorflow", "mlp") and method != HELPED:
            point = found["seconds"], found["MiB"]
            ax.plot(*point, "o", color=ours if method in LOCAL else theirs)
            label = method + f", batches of {size}" * (size != "32")
            lift = {"1": -8, "4": 3, "32": -3}[size]
            ax.annotate(label, point, (6, lift), textcoords="offset points", fontsize=8)
    ax.margins(x=0.3)
    ax.set(xlim=0, yscale="log")
    ax.set_yticks(ticks := [500, 1000, 2000, 4000], map(str, ticks))
    ax.minorticks_off()
    style.finish(
        ax, "Seconds for one update from 32 samples", "Peak MiB", False, "85 million weights"
    )
    figure.savefig(IMAGES / "process_memory.png", dpi=90)


def main():
    if sys.argv[1:2] == ["--one"]:
        return print(json.dumps(measure(*json.loads(sys.argv[2]))))
    results = parse_options(__doc__, "process_memory").results
    for backend in ("tensorflow", "jax", "torch"):
        for run in RUNS + CAPPED * (backend == "torch"):
            results.ensure(" | ".join(map(str, [backend, *run])), in_a_process, backend, run)
    columns = "MiB", "with validation and saving", "seconds"
    print_table(["", *columns], [[k, *(v.get(c, "") for c in columns)] for k, v in results.items()])
    draw(results)


if __name__ == "__main__":
    main()
