"""Refuses a data set that would not fit in memory."""

# Shuffling and splitting copy the samples.
_COPIES = 2


def check_fits(size: int, what: str, remedy: str) -> None:
    """Raises unless `size` bytes can be loaded."""
    import psutil

    free = psutil.virtual_memory().available
    if _COPIES * size > free:
        raise ValueError(
            f"{what} would take {size / 1e9:,.1f} GB, and twice that while loading, but "
            f"{free / 1e9:,.1f} GB of memory is free. {remedy}"
        )
