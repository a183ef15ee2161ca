"""Shortens the start-up of commands and workers."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """For imports, which create little garbage. Later collections skip the objects that the block created."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
