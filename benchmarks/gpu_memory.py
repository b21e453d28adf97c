"""The peak of a GPU's memory, on the networks of `process_memory.py`.

    KERAS_BACKEND=jax python benchmarks/gpu_memory.py .

The peak is the most that the backend's tensors ever took, so it leaves out the driver's share. Each
run has a process of its own.
"""

import os

# JAX would claim most of the GPU in each process, and its trials of kernels would set the peak.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"

import multiprocessing
import re

import keras
from common import parse_options, print_table
from process_memory import warmed_up

RUNS = [
    *((network, "backprop", size) for network in ("mlp", "bert") for size in (32, 1)),
    *(("mlp", method, 32) for method in ("rematerialised", "frozen")),
    *(
        (network, method, size)
        for network in ("mlp", "bert")
        for method in ("joint", "layerwise")
        for size in (32, 4)
    ),
    *(("resnet50", method, 32) for method in ("backprop", "joint")),
]


def peak_bytes():
    if keras.config.backend() == "jax":
        import jax

        return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    import torch

    return torch.cuda.max_memory_allocated()


def measure(run):
    model, x, y, size = warmed_up(*run)
    model.fit(x, y, size, verbose=0)
    return {"MiB": round(peak_bytes() / 2**20)}


def main():
    options = parse_options(__doc__, "gpu_memory")
    results, context = options.results, multiprocessing.get_context("spawn")
    runs = {" | ".join(map(str, [keras.config.backend(), *run])): run for run in RUNS}
    runs = {k: run for k, run in runs.items() if k not in results and re.search(options.only, k)}
    with context.Pool(maxtasksperchild=1) as pool:
        pending = {name: pool.apply_async(measure, (run,)) for name, run in runs.items()}
        for name, outcome in pending.items():
            results.ensure(name, outcome.get)
    print_table(["", "MiB"], [[k, v["MiB"]] for k, v in results.items()])


if __name__ == "__main__":
    main()
