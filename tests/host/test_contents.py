import os
import random
import stat
import subprocess
import tracemalloc

import pytest

from outrider.core.errors import RepositoryError
from outrider.host.content_store.store import ContentStore, id_of
from outrider.host.rebuildable_files import is_rebuildable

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


@pytest.mark.parametrize(
    ("made", "ignored", "expected"),
    [
        ("node_modules/a/index.js", "node_modules/", True),
        ("node_modules/a/index.js", "node_modules/a/", True),
        ("env/pyvenv.cfg env/bin/python", "env/bin/", True),
        ("env/production", "env/", False),
        ("src/a.pyc", "src/a.pyc", True),
        ("build/a.txt", "build/", True),
        ("build/release.env", "build/release.env", False),
        ("Cargo.toml target/a", "target/", True),
        ("target/customers.csv", "target/", False),
        ("Shop.csproj bin/Debug/a.dll", "bin/", True),
        ("bin/deploy.sh", "bin/", False),
        (".terraform/providers/aws", ".terraform/providers/", True),
        (".terraform/terraform.tfstate", ".terraform/", False),
        ("lib/util.py", "lib/", False),
        ("local.db", "local.db", False),
        (".env", ".env", False),
    ],
)
def test_only_what_a_tool_makes_is_rebuildable(tmp_path, made, ignored, expected):
    for name in made.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert is_rebuildable(str(tmp_path), ignored) is expected
