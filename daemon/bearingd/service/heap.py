"""Gives freed memory back to the system."""

import ctypes

TRIM_EVERY_S = 5.0

_MALLOC_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)


def trim() -> None:
    """glibc keeps what a flood or a reload has freed, in a heap for each thread."""
    if _MALLOC_TRIM:
        _MALLOC_TRIM(0)
