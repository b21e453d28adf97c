"""How the commands print, and how they end on bad input."""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence


def say(text: str) -> None:
    """Prints a line above any progress bar. A name that the console cannot show is escaped."""
    from tqdm import tqdm

    encoding = sys.stdout.encoding or "utf-8"
    tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


def run(
    job: Callable[[argparse.Namespace], int],
    parser: argparse.ArgumentParser,
    arguments: Sequence[str] | None,
) -> int:
    """Runs a job, with errors and warnings as plain lines, and returns its exit status."""
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
            return job(options)
    except (ValueError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
