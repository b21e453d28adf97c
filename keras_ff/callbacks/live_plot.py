"""When and where a plotting callback shows its figure."""

import io
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras

from keras_ff import backend
from keras_ff.backend import Logs
from keras_ff.callbacks import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keras_ff.callbacks.events import EventWriter

# By default, training runs this many times as long as a drawing took before the next one.
_PATIENCE = 40
_FIRST_DRAWING_SECONDS = 1.0


class LivePlot(keras.callbacks.Callback):
    """The base of the plotting callbacks. Implement `draw`, and keep numbers in `history`.

    In a notebook the figure updates in place. It is always drawn when training ends.

    Args:
        path: A `.png`, `.svg` or `.pdf` file to keep up to date.
        log_dir: A folder for TensorBoard's scalars, histograms and images.
        refresh: The least number of seconds between drawings. By default it is chosen so that
            drawing takes a fortieth of the time.

    Attributes:
        step: The number of batches that the model has been trained on, earlier runs included.
        events: The TensorBoard writer during training with a `log_dir`, and otherwise `None`.
    """

    #: The figure's width and height in inches.
    size = (8.0, 4.0)

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        log_dir: str | os.PathLike[str] | None = None,
        refresh: float | None = None,
    ) -> None:
        super().__init__()
        self.path = files.located(path)
        if self.path is not None:
            check_choice("path's ending", Path(self.path).suffix.lower(), (".png", ".svg", ".pdf"))
        self.log_dir = files.located(log_dir)
        if not backend.is_chief():
            self.path = self.log_dir = None
        self.refresh = None if refresh is None else check_number("refresh", refresh)
        self.step = 0
        self.events: EventWriter | None = None

    def draw(self, figure: "Figure") -> None:
        """Draws what has been measured so far on an empty figure."""
        raise NotImplementedError

    def has_data(self) -> bool:
        """Whether there is something to draw yet."""
        return True

    def figure(self) -> "Figure":
        """A new figure of what has been measured so far."""
        # Not through pyplot, which would keep every figure and needs the main thread.
        from matplotlib.figure import Figure

        figure = Figure(self.size, dpi=100)
        figure.set_layout_engine("none")  # whatever the user's matplotlib settings say
        self.draw(figure)
        return figure

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._display: Any = None
        self._shown = _in_notebook() or self.path is not None or self.log_dir is not None
        first = _FIRST_DRAWING_SECONDS if self.refresh is None else self.refresh
        self._due = time.monotonic() + first
        self._counted = False
        self._close_events()
        if self.log_dir is not None:
            from keras_ff.callbacks.events import writer_for

            self.events = writer_for(self.log_dir)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        # Not in `on_train_begin`, where a backup may not have been restored yet.
        if not self._counted:
            self.step, self._counted = max(self.step, _steps_done(self.model)), True
        self._steps_per_call = self.model.steps_per_execution

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        # All work is done before a batch: a hook after it would make Keras wait for the step.
        self._show_if_due()
        steps = self.params.get("steps") or sys.maxsize
        self.step += min(self._steps_per_call, steps - batch)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._show_if_due()

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self._shown and self.has_data():
            self._show()
        self._close_events()

    def _close_events(self) -> None:
        if self.events is not None:
            self.events.release()
            self.events = None

    def _show_if_due(self) -> None:
        if self._shown and time.monotonic() >= self._due and self.has_data():
            cost = self._show()
            wait = _PATIENCE * cost if self.refresh is None else self.refresh
            self._due = time.monotonic() + wait

    def _show(self) -> float:
        """Sends the figure everywhere, and returns the seconds that it took."""
        import matplotlib.figure  # noqa: F401  Loading it is no part of a drawing's cost.

        start = time.monotonic()
        figure = self.figure()
        png = _render(figure, "png")
        if _in_notebook():
            from IPython.display import Image, display

            if self._display is None:
                self._display = display(Image(png), display_id=True)
            else:
                self._display.update(Image(png))
        if self.events is not None:
            self.events.image(
                self.step, type(self).__name__, png, *figure.canvas.get_width_height()
            )
        if self.path is not None:
            kind = Path(self.path).suffix[1:].lower()
            content = png if kind == "png" else _render(figure, kind)
            try:
                files.replace(self.path, content)
            except Exception as error:
                files.warn_unwritten(self.path, error)
        return time.monotonic() - start


def _steps_done(model: keras.Model) -> int:
    # An FF model counts for itself, because `Layerwise` restarts the optimizer's count.
    if hasattr(model, "steps_done"):
        return int(model.steps_done.numpy())
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    iterations = int(keras.ops.convert_to_numpy(optimizer.iterations))
    return iterations * (optimizer.gradient_accumulation_steps or 1)


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _render(figure: "Figure", kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    return buffer.getvalue()
