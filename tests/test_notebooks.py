"""The lessons and the live plots in a real kernel, which they share to save time.

The data is a small tensorflow-datasets set that the kernel prepares on the disk.
"""

import contextlib
import json
import os
import re
import signal
import sys
import urllib.request
from pathlib import Path

import keras
import nbclient
import nbformat
import pytest

TESTS = Path(__file__).parent
LESSONS = sorted((TESTS.parent / "notebooks").glob("*.ipynb"))

pytestmark = pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="once is enough")

LIVE = """
import keras, numpy as np, keras_ff as ff
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile("adam", "mae", run_eagerly=True)

def stop(epoch, logs):
    if epoch == 2:
        raise KeyboardInterrupt

live, late = ff.callbacks.EWAPlot(refresh=0), ff.callbacks.CurvesPlot(refresh=1e9)
callbacks = [live, late, keras.callbacks.LambdaCallback(on_epoch_begin=stop)]
model.fit(np.ones((2, 1)), np.ones(2), 1, epochs=3, callbacks=callbacks)
"""


class Kernel(nbclient.NotebookClient):
    def run(self, *sources):
        """The outputs of each cell."""
        self.nb.cells += map(nbformat.v4.new_code_cell, sources)
        new = list(enumerate(self.nb.cells))[-len(sources) :]
        self.messages = []
        return [self.execute_cell(cell, index).outputs for index, cell in new]

    def process_message(self, msg, cell, cell_index):
        self.messages.append(msg["msg_type"])
        return super().process_message(msg, cell, cell_index)


@contextlib.contextmanager
def started(folder):
    environment = {
        **os.environ,
        "KERAS_FF_DATA": "lesson_digits",
        "TFDS_DATA_DIR": str(folder / "data"),
        # Lesson 7 sets it too, but here TensorFlow has started by then.
        "TF_CPU_ALLOCATOR_USE_BFC": "true",
        # TensorBoard notes each server that it starts under this folder.
        "TMPDIR": str(folder),
        "TENSORBOARD_BINARY": str(Path(sys.executable).with_name("tensorboard")),
    }
    kernel = Kernel(nbformat.v4.new_notebook(), timeout=300)
    with kernel.setup_kernel(cwd=folder, env=environment):
        try:
            kernel.run(f"import sys; sys.path.append({str(TESTS)!r}); import lesson_kernel")
            yield kernel
        finally:
            for server in servers(folder):
                os.kill(server["pid"], signal.SIGTERM)


def servers(folder):
    return [json.loads(path.read_text()) for path in folder.glob(".tensorboard-info/*.info")]


def shown(cells, kind):
    return [o["data"][kind] for outputs in cells for o in outputs if kind in o.get("data", ())]


def check_lesson(kernel, path, **changes):
    """Runs a lesson with some of its variables changed, and returns what its figures say."""
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    sources = [cell.source for cell in cells]
    for name, value in {"LAPS": 1, **changes}.items():
        sources = [re.sub(rf"(?m)^{name} = (max|\[|\d).*", f"{name} = {value}", s) for s in sources]
    outputs = kernel.run("%reset -f", *sources)
    saved = [cell.outputs for cell in cells]
    assert len(shown(outputs, "image/png")) == len(shown(saved, "image/png")) >= 2, path.name
    assert not any(output.get("name") == "stderr" for each in saved for output in each), path.name
    assert path.stat().st_size < 1e6
    figures = shown(outputs, "application/json")
    assert figures
    assert not any(figure["cut"] for figure in figures), path.name
    return "\n".join(text for figure in figures for text in figure["texts"])


def check_live_plots(kernel):
    kernel.allow_error_names = ["KeyboardInterrupt"]
    (outputs,) = kernel.run(LIVE)
    # Both figures come before the progress bar, and the interrupt has drawn the second.
    assert ["image/png" in output.get("data", ()) for output in outputs[:2]] == [True, True]
    assert {output.get("name", output.output_type) for output in outputs[2:]} == {"stdout", "error"}
    assert kernel.messages.count("update_display_data") >= 6
    assert "clear_output" not in kernel.messages


def check_tensorboard(folder):
    (server,) = servers(folder)
    address = f"http://localhost:{server['port']}/data/plugin/scalars/tags"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(address, timeout=60) as answer:
        assert {"accuracy/validation", "loss_by_layer/layer 1"} < set(json.load(answer)["."])


def test_the_lessons_run_and_follow_their_variables(tmp_path):
    """It is one test, so that parallel workers do not each start a kernel."""
    first, second, third, averages, momentum, beyond, localize = LESSONS
    with started(tmp_path) as kernel:
        for path in (first, third):
            check_lesson(kernel, path)
        # Later, so many models take so few steps that any Keras program would be warned.
        assert "retracing" not in str([cell.outputs for cell in kernel.nb.cells])
        for path in (second, beyond):
            check_lesson(kernel, path)
        check_tensorboard(tmp_path)
        said = check_lesson(kernel, averages, betas=[0.3, 0.6, 0.97, 0.99])
        assert set(re.findall(r"β = ([\d.]+)", said)) == {"0.3", "0.6", "0.97", "0.99"}
        said = check_lesson(kernel, momentum, beta=0.6)
        assert set(re.findall(r"β = ([\d.]+)", said)) == {"0.6"}
        assert set(re.findall(r"(?:viscous|DragMomentum), c = ([\d.]+)", said)) == {"0.4"}
        said = check_lesson(kernel, localize, UNITS=1, BLOCKS=2, growth=[1])
        assert set(re.findall(r"head of block (\d)", said)) == {"1"}
        assert "1 units (2 blocks if local)" in said
        check_live_plots(kernel)
