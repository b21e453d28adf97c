"""The whole process's peak memory over an idle one, each run in a process of its own.

    python benchmarks/process_memory.py . --only tensorflow

The peak counts building, weights, gradients, optimizer state, compiling and every step. A layerwise
run trains its first three blocks in turn. It reads Linux's record of the peak.
"""

import json
import os
import resource
import subprocess
import sys
import time

import keras
import networks
import numpy as np
import psutil
from common import parse_options, print_table

import keras_ff as ff

#: The blocks or `None` for backprop, whether it is layerwise, and the size of an accumulated batch.
RUNS = {
    "mlp | backprop": (None, False, 32),
    "mlp | backprop, batches of 1": (None, False, 1),
    "mlp | backprop, batches of 4": (None, False, 4),
    "mlp | joint": (12, False, 32),
    "mlp | joint, batches of 4": (12, False, 4),
    "mlp | layerwise": (12, True, 32),
    "mlp | layerwise, batches of 4": (12, True, 4),
    "resnet50 | backprop": (None, False, 32),
    "resnet50 | joint": (16, False, 32),
}


def measure(name):
    blocks, layerwise, batch_size = RUNS[name]
    keras.ops.convert_to_numpy(keras.ops.ones(1))
    idle = psutil.Process().memory_info().rss
    if name.startswith("mlp"):
        model = networks.wide_mlp()
    else:
        model = keras.applications.ResNet50(weights=None, classes=10, classifier_activation=None)
    x = np.random.default_rng(0).random((32, *model.input_shape[1:]), "float32")
    if blocks:
        model = ff.localize(model, blocks, schedule=ff.Layerwise(1) if layerwise else "joint")
    optimizer = keras.optimizers.AdamW(
        gradient_accumulation_steps=32 // batch_size if batch_size < 32 else None
    )
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    ends = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(
        x,
        np.arange(32) % 10,
        batch_size,
        epochs=3 if layerwise else 2,
        verbose=0,
        callbacks=[clock],
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    seconds = None if layerwise else round(ends[-1] - ends[-2], 1)
    return {"MiB": round((peak - idle) / 2**20, 0), "seconds": seconds}


def in_a_process(backend, name):
    command, environment = [sys.executable, __file__, "--one", name], {"KERAS_BACKEND": backend}
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def main():
    if sys.argv[1:2] == ["--one"]:
        return print(json.dumps(measure(sys.argv[2])))
    results = parse_options(__doc__, "process_memory").results
    for backend in ("tensorflow", "jax", "torch"):
        for name in RUNS:
            results.ensure(f"{backend} | {name}", in_a_process, backend, name)
    rows = [[name, found["MiB"], found["seconds"]] for name, found in results.items()]
    print_table(["", "Peak MiB", "Seconds for 32 samples"], rows)


if __name__ == "__main__":
    main()
