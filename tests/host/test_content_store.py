import os
import random
import stat
import subprocess
import tracemalloc

import pytest

from outrider.core.errors import RepositoryError
from outrider.host.content_store.store import ContentStore, id_of

MIB = 1024 * 1024
CONTENTS = {
    "empty": b"",
    "CRLF": b"a\r\nb\r\n",
    "noise": random.Random(1).randbytes(3 * MIB),
    "zeros": bytes(5 * MIB + 1),
}


@pytest.fixture(params=["sha1", "sha256"])
def store(tmp_path, request):
    store = ContentStore(str(tmp_path / "state" / "store"), request.param)
    with store.in_use():
        yield store


@pytest.mark.parametrize("content", CONTENTS.values(), ids=CONTENTS)
def test_a_file_comes_back_whole_to_us_and_to_git(store, tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    id = store.add_file(str(tmp_path / "file"))
    assert store.read(id) == content
    assert subprocess.check_output(["git", "-C", store.folder, "cat-file", "blob", id]) == content
    assert id_of(str(tmp_path / "file"), store.algorithm) == id


def test_a_link_is_kept_as_its_target(store, tmp_path):
    (tmp_path / "link").symlink_to("nowhere")
    assert store.read(store.add_file(str(tmp_path / "link"))) == b"nowhere"


def test_the_store_is_private(store):
    assert stat.S_IMODE(os.stat(store.folder).st_mode) == 0o700


def test_a_large_file_is_streamed_both_ways(store, tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(30 * MIB)
    tracemalloc.start()
    id = store.add_file(str(tmp_path / "large"))
    with open(tmp_path / "copy", "wb") as copy:
        store.copy_to(id, copy)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * MIB
    assert (tmp_path / "copy").stat().st_size == 30 * MIB


def test_a_damaged_content_is_refused(store):
    id = store.add_bytes(CONTENTS["noise"])
    os.truncate(store.path_of(id), MIB)
    with pytest.raises(RepositoryError, match="is damaged"):
        store.read(id)
