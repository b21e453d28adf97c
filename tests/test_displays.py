"""Where the figures go: files, TensorBoard and notebooks."""

import gc
import io

import nbclient
import nbformat
import numpy as np
import pytest
from helpers import blobs, classifier, fit, reload
from matplotlib.figure import Figure
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import keras_ff as ff
from keras_ff.callbacks import EntropyPlot, EWAPlot, MomentumPlot

X, Y = blobs(64)


def test_tensorboard_steps_rise_across_epochs_layers_and_a_resumed_fit(tmp_path):
    model, losses = classifier(schedule=ff.Layerwise(1)), []
    for _ in range(2):
        plots = [
            EWAPlot(log_dir=tmp_path / "logs"),
            MomentumPlot(log_dir=tmp_path / "logs"),
            EntropyPlot(X, Y, log_dir=tmp_path / "logs"),
        ]
        fit(model, X, Y, epochs=2, callbacks=plots)
        losses += plots[0].history["value"]
        model = reload(model, tmp_path)
    events = EventAccumulator(str(tmp_path / "logs"), {"tensors": 0}).Reload()
    layer = model.ff_layers[0].name
    assert [event.step for event in events.Scalars("ewa_loss/value")] == list(range(1, 9))
    assert [event.value for event in events.Scalars("ewa_loss/value")] == pytest.approx(losses)
    assert [event.step for event in events.Scalars(f"momentum_velocity/{layer}")] == list(
        range(2, 9)
    )
    assert [event.step for event in events.Scalars("entropy_positive/network")] == [2, 4, 6, 8]
    buckets = events.Tensors(f"goodness_negative/{layer}")[-1].tensor_proto.tensor_content
    assert np.frombuffer(buckets).reshape(-1, 3)[:, 2].sum() == 2 * 64
    for plot in plots:
        image = events.Images(type(plot).__name__)[-1]
        assert Image.open(io.BytesIO(image.encoded_image_string)).size == (
            image.width,
            image.height,
        )


def test_pictures_are_written_and_no_figure_is_kept(tmp_path):
    def figures():
        gc.collect()
        return sum(type(item) is Figure for item in gc.get_objects())

    before = figures()
    plots = [
        EWAPlot(path=tmp_path / "new folder" / "é.png", refresh=0),
        MomentumPlot(path=str(tmp_path / "b.SVG")),
        EntropyPlot(X, Y, path=tmp_path / "c.pdf"),
    ]
    fit(classifier(), X, Y, epochs=2, callbacks=plots)
    starts = [plot.path.read_bytes()[:4] for plot in plots]
    assert starts == [b"\x89PNG", b"<?xm", b"%PDF"]
    assert figures() == before
    with pytest.raises(ValueError, match=r"'\.png'"):
        EWAPlot(path="plot.txt")


def test_a_long_series_keeps_its_spike_in_few_points():
    values = np.zeros(1_000_000)
    values[123_457] = 50
    ax = ff.plots.ewa(values, ax=Figure().subplots())
    band = ax.collections[0].get_paths()[0].vertices
    assert band[:, 1].max() == 50
    assert len(band) + sum(len(line.get_xdata()) for line in ax.lines) < 5000


def test_names_stay_text():
    name = r"_cost in $\oops$"
    figure = Figure()
    axes = figure.subplots(2)
    assert ff.plots.ewa([1, 3, np.nan, 8], name=name, ax=axes[0]) is axes[0]
    ff.plots.subset_errors({name: {"1": 5.0}, "b": {"1": 3.0}}, axes[1])
    figure.savefig(io.BytesIO())
    assert len(axes[1].get_legend().get_texts()) == 2


def test_layer_subsets_draws_each_subsets_error():
    ax = ff.plots.layer_subsets([[[2, 1], [0, 3]], [[2, 1], [3, 0]]], [0, 0], Figure().subplots())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "1+2"]
    assert [bar.get_height() for bar in ax.patches] == [0, 50, 50]


def test_each_plot_updates_one_output_in_a_real_kernel():
    code = """
import numpy as np, keras_ff as ff
from keras_ff.callbacks import EntropyPlot, EWAPlot, MomentumPlot
x, y = np.eye(4), np.arange(4)
model = ff.FFClassifier([ff.layers.FFDense(4)], 4)
model.compile()
print("before")
plots = [EWAPlot(refresh=0), MomentumPlot(refresh=0), EntropyPlot(x, y, refresh=0)]
model.fit(x, y, epochs=3, verbose=0, callbacks=plots)
print("after")
"""
    updates = []

    class Client(nbclient.NotebookClient):
        def process_message(self, msg, cell, cell_index):
            updates.append(msg["msg_type"])
            return super().process_message(msg, cell, cell_index)

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    outputs = Client(notebook, timeout=300).execute().cells[0].outputs
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 3
    assert "".join(o.text for o in outputs if o.get("name") == "stdout") == "before\nafter\n"
    assert updates.count("update_display_data") >= 6
    assert "clear_output" not in updates


def test_tensorboard_gets_the_averages_of_the_whole_run(tmp_path):
    plot = EWAPlot(beta=0.1, log_dir=tmp_path)
    fit(classifier(), X, Y, epochs=4, batch_size=8, callbacks=[plot])
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("ewa_loss/corrected_0.1")
    assert [event.value for event in events] == pytest.approx(plot.history["corrected_0.1"])
