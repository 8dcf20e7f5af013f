"""The profile for macOS, as text. On a Mac the other tests of this folder run under it."""

import os

from outrider.host.sandbox import seatbelt
from outrider.host.sandbox.policy import READ, RESERVED, WRITE, Mount, Policy


def test_the_deepest_mount_has_the_last_word():
    mounts = [Mount("/project/.cursor", RESERVED), Mount("/project", WRITE)]
    text, paths = seatbelt.profile(Policy("files", mounts))
    assert paths == {"PATH_0": "/project", "PATH_1": "/project/.cursor"}
    assert [rule for rule in text.splitlines() if "file-write* (subpath" in rule] == [
        '(allow file-write* (subpath (param "PATH_0")))',
        '(deny file-write* (subpath (param "PATH_1")))',
    ]


def test_a_path_is_never_read_as_code():
    text, _ = seatbelt.profile(Policy("files", [Mount('/a")) (allow default', WRITE)]))
    assert "allow default" not in text


def test_only_files_opens_the_network():
    assert "(remote ip)" in seatbelt.profile(Policy("files"))[0]
    assert "(remote ip)" not in seatbelt.profile(Policy("strict"))[0]


def test_the_private_home_links_to_what_is_shown_of_the_users(home, tmp_path):
    (home / ".cargo/bin").mkdir(parents=True)
    private = tmp_path / "own/home"
    private.mkdir(parents=True)
    mounts = [Mount(str(home), WRITE, str(private)), Mount(str(home / ".cargo/bin"), READ)]
    seatbelt.prepare(Policy("files", mounts, home=str(home), private_home=str(private)), ["true"])
    assert os.readlink(private / ".cargo/bin") == str(home / ".cargo/bin")
