"""When a plotting callback measures, and when and where it shows its figure."""

import atexit
import io
import math
import re
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras

from keras_ff import backend
from keras_ff.backend import Logs, watching
from keras_ff.callbacks import files, notebook, runs
from keras_ff.utils.arguments import check_choice, check_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keras_ff.callbacks.events import EventWriter

# By default, training runs this many times as long as a drawing took before the next one.
_PATIENCE = 60
_FIRST_WAIT, _LONGEST_WAIT, _TENSORBOARD_WAIT = 1.0, 20.0, 60.0

# The plots that have begun to follow a `fit` and have not finished, each with its thread.
_RUNNING: dict["LivePlot", threading.Thread] = {}


class LivePlot(keras.callbacks.Callback):
    """The base class of the plotting callbacks. A subclass implements `measure` and `draw`.

    In a notebook the figure updates in place. It is always drawn once more when training ends.

    Args:
        path: A `.png`, `.svg` or `.pdf` file to keep up to date.
        log_dir: A folder or a URL for TensorBoard's scalars, histograms and images.
        refresh: The least number of seconds between drawings. By default, drawing takes a
            sixtieth of the time, but waits for 20 seconds at the most.

    Attributes:
        step: The number of batches that the model has been trained on, earlier calls included.
        epoch: The number of epochs that it has finished.
        events: The TensorBoard writer during training with a `log_dir`, and otherwise `None`.
    """

    #: The figure's width and height in inches.
    size = (8.0, 4.0)
    #: Whether to stay idle, instead of raising an error, on a model that does not suit the plot.
    optional = False

    def __init__(
        self,
        path: files.Place | None = None,
        log_dir: files.Place | None = None,
        refresh: float | None = None,
    ) -> None:
        super().__init__()
        self.path, self.log_dir = files.located(path), files.located(log_dir)
        self._format = Path(path or "a.png").suffix.lower()
        check_choice("path's ending", self._format, (".png", ".svg", ".pdf"))
        if not backend.is_chief():
            self.path = self.log_dir = None
        self.refresh = None if refresh is None else check_number("refresh", refresh)
        self.step = self.epoch = 0
        self.events: EventWriter | None = None
        self._run = runs.Run()
        self._idle, self._output = False, None

    @property
    def _title(self) -> str:
        """The name of the figure in TensorBoard."""
        return type(self).__name__

    @property
    def shares_calls(self) -> bool:
        """Whether `fit` may run several steps per call. A subclass's batch hooks may need each."""
        hooks = (getattr(self, name) for name in dir(LivePlot) if re.match("on_.*batch_", name))
        return all(hook.__module__.startswith(("keras.", "keras_ff.")) for hook in hooks)

    def objection(self) -> str | None:
        """Why this plot cannot follow `self.model`, or `None` if it can."""
        return None

    def reset(self) -> None:
        """Forgets what was measured. It is called before a run that is new to this callback."""

    def measure(self, logs: Logs) -> None:
        """Measures at the end of an epoch, whose logs are given."""

    def has_data(self) -> bool:
        """Whether there is something to draw yet."""
        return True

    def draw(self, figure: "Figure") -> None:
        """Draws what has been measured so far on an empty figure."""
        raise NotImplementedError

    def figure(self) -> "Figure":
        """Returns a new figure of what has been measured so far."""
        # Not through pyplot, which would keep every figure and needs the main thread.
        from matplotlib.figure import Figure

        if not self.has_data():
            raise ValueError(
                f"{type(self).__name__} has measured nothing yet. Pass it to `fit` first."
            )
        figure = Figure(self.size, dpi=100)
        figure.set_layout_engine("none")  # whatever the user's matplotlib settings say
        self.draw(figure)
        return figure

    def finish(self) -> None:
        """Draws the last state and closes the log.

        Keras does not tell a callback of an interrupt, so this also runs by itself when the
        notebook cell or the program ends, or when the model is trained again.
        """
        if not _RUNNING.pop(self, None):
            return
        try:
            self._catch_up(epoch_ended=False)
            self._measure_last()
            if self._has_viewer() and self.has_data():
                self._show()
        finally:
            self._close_log()

    def set_model(self, model: keras.Model) -> None:
        for plot in list(_RUNNING):
            if plot is self or plot._model is model or (self.path and plot.path == self.path):
                plot.finish()
        super().set_model(model)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        objection = self.objection()
        if objection and not self.optional:
            raise ValueError(objection)
        self._idle = bool(objection)
        self._output = None if self._idle else notebook.reserve_output(_finish_interrupted)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        # Not in `on_train_begin`, where a backup may not have been restored yet.
        if not self._idle and self not in _RUNNING:
            self._start()
        self._steps_per_call = watching.steps_per_report(self.model)
        self._epoch_in_progress = max(self.epoch, epoch) + 1

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        if self in _RUNNING:
            self._steps_left = (self.params.get("steps") or sys.maxsize) - batch
            # `self.model` would move JAX's whole state back into the model.
            watching.follow_next_call(self._model, watching.Listener(self._look, self._after_step))
            self._show_if_due()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self in _RUNNING:
            if not hasattr(self.model, "epochs_done"):
                self._run.epoch = self._epoch_in_progress
            self._catch_up(epoch_ended=True)
            self.measure(logs or {})
            if self.events is not None:
                self.events.file.hurry()
            self._show_if_due()

    def on_train_end(self, logs: Logs | None = None) -> None:
        self.finish()

    def _start(self) -> None:
        run = runs.run_of(self.model)
        if run is not self._run:
            self.reset()
        self._run, self.step, self.epoch = run, run.step, run.epoch
        if self.log_dir is not None:
            self._open_log(self.log_dir)
        self._due = time.monotonic() + self._wait(_FIRST_WAIT)
        _RUNNING[self] = threading.current_thread()
        # Again each time, so that it runs before the libraries that it needs shut down.
        atexit.unregister(_finish_interrupted)
        atexit.register(_finish_interrupted)

    def _look(self) -> float:
        """Measures between two steps, and says how many may run before the next look."""
        return math.inf

    def _after_step(self, logs: Logs, metrics: Any) -> None:
        if self in _RUNNING:
            self.step = self._run.step = self.step + min(self._steps_per_call, self._steps_left)

    def _catch_up(self, epoch_ended: bool) -> None:
        self._run.catch_up(self.model)
        self.step, self.epoch = self._run.step, self._run.epoch
        if self.events is not None:
            self._run.mark(self.model, replace=epoch_ended)

    def _measure_last(self) -> None:
        """Measures whatever is still due when training ends."""

    def _log_sharers(self) -> list["LivePlot"]:
        return [p for p in _RUNNING if p._run is self._run and p.log_dir == self.log_dir]

    def _open_log(self, log_dir: files.Place) -> None:
        from keras_ff.callbacks.events import EventFile, EventWriter

        # One file serves them all, because TensorBoard may follow only a folder's newest.
        sharers = self._log_sharers()
        file = next((plot.events.file for plot in sharers if plot.events), None)
        if file is None and self.step:
            self._run.mark(self.model, replace=True)
        twins = sum(plot._title == self._title for plot in sharers)
        suffix = f" ({twins + 1})" if twins else ""
        self.events = EventWriter(file or EventFile(log_dir, self._run), suffix)

    def _close_log(self) -> None:
        events, self.events = self.events, None
        if events is not None and not self._log_sharers():
            events.file.close()

    def _has_viewer(self) -> bool:
        return bool(self._output or self.path or self.events)

    def _wait(self, wanted: float) -> float:
        if self.refresh is not None:
            return self.refresh
        # TensorBoard draws live curves itself.
        return min(wanted, _LONGEST_WAIT) if self._output or self.path else _TENSORBOARD_WAIT

    def _show_if_due(self) -> None:
        if time.monotonic() >= self._due and self._has_viewer() and self.has_data():
            import matplotlib.figure  # noqa: F401  Loading it is no part of a drawing's cost.

            start = time.monotonic()
            self._show()
            self._due = time.monotonic() + self._wait(_PATIENCE * (time.monotonic() - start))

    def _show(self) -> None:
        figure = self.figure()
        png = _render(figure, ".png")
        if self._output is not None:
            notebook.fill(self._output, png)
        if self.events is not None:
            self.events.image(self.step, self._title, png, *figure.canvas.get_width_height())
        if self.path is not None:
            content = png if self._format == ".png" else _render(figure, self._format)
            try:
                files.replace(self.path, content)
            except Exception as error:
                files.warn_unwritten(self.path, error)


def append_row(columns: dict[str, list[float]], row: dict[str, float], earlier: int) -> None:
    """Adds a row to columns of `earlier` values, with NaN wherever a column has no value."""
    for name in columns | row:
        columns.setdefault(name, [math.nan] * earlier).append(row.get(name, math.nan))


def _finish_interrupted(*_: Any) -> None:
    for plot, thread in list(_RUNNING.items()):
        if thread is threading.current_thread() or not thread.is_alive():
            plot.finish()


def _render(figure: "Figure", ending: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=ending[1:])
    return buffer.getvalue()
