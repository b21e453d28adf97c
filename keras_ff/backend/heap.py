"""Hands freed memory back to the system while a model trains."""

import contextlib
import ctypes
import platform
import threading
from collections.abc import Iterator

_SECONDS = 0.5


@contextlib.contextmanager
def trimming() -> Iterator[None]:
    """Compiling frees hundreds of MiB in small pieces, which the GNU C library would keep.

    Large tensors cannot use those pieces, and so would come on top. A step is compiled and run in
    one call, so only another thread can act in between.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    done, trim = threading.Event(), ctypes.CDLL(None).malloc_trim

    def repeat() -> None:
        while not done.wait(_SECONDS):
            trim(0)

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
