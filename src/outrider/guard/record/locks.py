"""A lock for the work on the record that only one process may do at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from outrider.host import files
from outrider.host.paths import cannot_write, private_folder


@contextmanager
def exclusive(path: str) -> Iterator[None]:
    """Wait for the lock file at `path`, and hold it for the block."""
    private_folder(os.path.dirname(path))
    try:
        descriptor = files.lock(path, wait=True)
    except OSError as error:
        raise cannot_write(path, error) from None
    assert descriptor is not None
    try:
        yield
    finally:
        os.close(descriptor)
