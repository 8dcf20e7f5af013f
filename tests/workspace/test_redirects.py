"""Rewriting the user's paths in variables, files and shell code."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.host.workspace.redirect.path_map import Redirects

REDIRECTS = Redirects({"/u/shop": "/w s/shop", "/u/shop/state": "/u/shop/state", "/u/my env": "/w/env"})


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("/u/shop", "/w s/shop"),
        ("/u/shop/src/:/usr/lib:/u/my env/bin", "/w s/shop/src/:/usr/lib:/w/env/bin"),
        ("-I/u/shop/include", "-I/w s/shop/include"),
        ("sqlite:////u/shop/db", "sqlite:////w s/shop/db"),
        ('{"url": "file:///u/shop"}', '{"url": "file:///w%20s/shop"}'),
        ("/u/other/../shop/src", "/w s/shop/src"),
        ("/u/shop/../other", None),
        ("/u/shopping /u/shop-2 /u/shop.bak", None),
        ("/mnt/u/shop u/shop", None),
        ("/u/shop/state/worktrees", None),
        ("https://example.com/u/shop", None),
    ],
)
def test_only_the_users_folders_are_redirected(text, wanted):
    assert REDIRECTS.text(text) == (wanted or text)


@given(st.text(" '\"$`\\!*é;a", min_size=1, max_size=8), st.sampled_from(["%s", "'%s'", '"%s"']))
def test_a_folder_of_any_name_stays_one_word_to_the_shell(name, quoting):
    code = Redirects({"/u/shop": f"/w/{name}"}).shell("printf %s, " + quoting % "/u/shop/src")
    assert subprocess.run(["sh", "-c", code], capture_output=True, text=True).stdout == f"/w/{name}/src,"


def test_a_pattern_after_the_folder_stays_a_pattern():
    assert REDIRECTS.shell("ls /u/shop/*.py") == f"ls {shlex.quote('/w s/shop')}/*.py"
