"""Shows a figure in one output of a notebook, and updates it there."""

import sys
from collections.abc import Callable
from typing import Any


def reserve_output(after_cell: Callable[..., None]) -> Any:
    """An empty output to fill later, or `None` outside a notebook.

    An output that first appeared during training would cut the progress bar in two.
    `after_cell` runs whenever a cell ends, however it ends.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return None
    from IPython.display import display

    shell.events.register("post_run_cell", after_cell)  # type: ignore[union-attr]
    return display({"text/plain": ""}, raw=True, display_id=True)


def fill(output: Any, png: bytes) -> None:
    from IPython.display import Image

    output.update(Image(png))
