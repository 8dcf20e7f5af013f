"""Work on the record that one process does at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from outrider.host import files
from outrider.host.paths import cannot_write, private_folder


@contextmanager
def turn(path: str) -> Iterator[None]:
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
