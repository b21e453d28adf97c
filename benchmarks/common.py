"""What the benchmarks share."""

import argparse
import functools
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import timeit
from importlib.metadata import version
from pathlib import Path

import keras
import numpy as np

import keras_ff as ff

RESULTS = Path(__file__).parent / "results"
IMAGES = Path(__file__).parent.parent / "docs" / "images"


def describe_machine():
    backend = keras.config.backend()
    hardware = f"{os.cpu_count()} {platform.machine()} cores"
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        hardware += f" and an {subprocess.check_output(query, text=True).strip()}"
    return f"{hardware}, Keras {keras.__version__}, {backend} {version(backend)}"


class Results(dict):
    """Results by name, written to disk as they come, so that a run can resume."""

    only = ""

    def __init__(self, path):
        self.path = Path(path)
        super().__init__(json.loads(self.path.read_text()) if self.path.exists() else {})

    def error(self, name):
        return self.get(name, {}).get("error", "")

    def ensure(self, name, measure, *arguments, seed=0):
        """Runs `measure(*arguments)` unless its result is already there."""
        if name not in self and re.search(self.only, name):
            keras.utils.set_random_seed(seed)
            self[name] = {"machine": describe_machine(), **measure(*arguments)}
            rows = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in self.items())
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft = self.path.with_suffix(".tmp")
            draft.write_text("{\n" + ",\n".join(rows) + "\n}\n")
            draft.replace(self.path)
            print(name, {k: v for k, v in self[name].items() if type(v) is float}, flush=True)


def error(scores, labels):
    """The percentage of samples whose highest score is not their label's."""
    return round(100 * float((scores.argmax(axis=1) != labels).mean()), 2)


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()


@functools.lru_cache(maxsize=1)
def load(folder, name, validation=False):
    """A data set by file name. With `validation`, a sixth of training stands in for test."""
    data = ff.datasets.load(Path(folder) / name)
    if not validation:
        return data
    x, y, cut = data.x_train, data.y_train, len(data.x_train) * 5 // 6
    return data._replace(x_train=x[:cut], y_train=y[:cut], x_test=x[cut:], y_test=y[cut:])


def train(model, data, epochs, batch_size, **options):
    """Fits a classifier; returns its held-out error."""
    model.fit(data.x_train, data.y_train, batch_size, epochs, verbose=0, **options)
    scores = model.predict(data.x_test, batch_size=200, verbose=0)
    return {"error": error(scores, data.y_test), "epochs": epochs}


def parse_options(description, name):
    """The options of a resumable benchmark, with its results so far."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", help="a folder with mnist.npz, fashion_mnist.npz and cifar10-jpeg/")
    parser.add_argument("--results", default=RESULTS / f"{name}.json", type=Results)
    parser.add_argument("--only", default="", help="run only the rows that match this pattern")
    parser.add_argument(
        "--validation", action="store_true", help="leave the test set alone; needs --results"
    )
    options = parser.parse_args()
    if not isinstance(options.results, Results):
        if options.validation:
            parser.error("--validation needs its own --results file")
        options.results = Results(options.results)
    options.results.only = options.only
    return options


def race(work, jobs, rounds):
    """Times jobs in turns, which spreads the machine's drift, and compares each with the first.

    The best round counts, so that no baseline is charged for Keras's pipeline stalling.
    """
    times = np.array(
        [[timeit.timeit(job, number=1) for job in jobs.values()] for _ in range(1 + rounds)]
    )
    bests = times[1:].min(axis=0)
    rows = [
        [name, f"{first:.2f}", f"{best:.2f}", f"{bests[0] / best:.2f}×"]
        for name, first, best in zip(jobs, times[0], bests, strict=True)
    ]
    print_table([work, "First call, s", "Best, s", "Speed"], rows)


def on_each_backend(*backends):
    """Runs this script again with `--this-backend`: a process has only one."""
    for backend in backends:
        command = [sys.executable, *sys.argv, "--this-backend"]
        subprocess.run(command, env={**os.environ, "KERAS_BACKEND": backend}, check=True)
