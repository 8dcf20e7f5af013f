import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core.repository_urls import parse

GITHUB = "https://github.com/Acme/calc.js"
GITLAB = "https://gitlab.com/acme/web/calc"
BITBUCKET = "https://bitbucket.org/acme/calc"
AZURE = "https://dev.azure.com/acme/My%20Web/_git/calc"
FORMS = {
    GITHUB: [
        f" {GITHUB}.git/\r\n",
        f"{GITHUB}?tab=readme#top",
        "HTTPS://user:p@ss@WWW.GitHub.com:443/Acme/calc.js.git",
        "git://github.com/Acme/calc.js",
        "github.com/Acme/calc.js",
        "git@github.com:Acme/calc.js.git",
        "org-1@github.com:/Acme/calc.js",
        "github.com-work:Acme/calc.js",
        "ssh://git@github.com-work/Acme/calc.js",
        "ssh://git@ssh.github.com:443/Acme/calc.js.git",
        "git+ssh://git@github.com/Acme/calc.js",
    ],
    GITLAB: [
        "git@gitlab.com:acme/web/calc.git",
        "https://oauth2:token@gitlab.com/acme/web/calc.git",
        "ssh://git@altssh.gitlab.com:443/acme/web/calc.git",
        "gitlab.com/acme/web/calc",
    ],
    BITBUCKET: ["git@bitbucket.org:acme/calc.git", "https://ann@bitbucket.org/acme/calc.git"],
    AZURE: [
        "https://acme@dev.azure.com/acme/My%20Web/_git/calc",
        "git@ssh.dev.azure.com:v3/acme/My%20Web/calc",
        "acme@vs-ssh.visualstudio.com:v3/acme/My%20Web/calc",
        "https://acme.visualstudio.com/My%20Web/_git/calc",
        "https://acme.visualstudio.com/DefaultCollection/My%20Web/_git/calc",
    ],
    "https://dev.azure.com/acme/calc/_git/calc": ["https://dev.azure.com/acme/_git/calc"],
    "https://git.example.com/acme/calc": [
        "git@git.example.com:acme/calc.git",
        "ssh://git@git.example.com:2222/acme/calc.git",
        "https://me:s3cret@Git.Example.com:443/acme/calc.git",
    ],
    "https://git.example.com:8443/a/b/c": ["https://git.example.com:8443/a/b/c.git"],
}


@pytest.mark.parametrize(("text", "url"), [(text, url) for url in FORMS for text in (url, *FORMS[url])])
def test_every_form_gives_one_address(text, url):
    address = parse(text)
    assert address.url == url
    assert address.branch is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "o/n",
        "/srv/git/n.git",
        "file:///srv/git/n.git",
        "my.app/src/lib",
        "./github.com/o/n",
        "https://github.com/o",
        "https://github.com/o/..",
        "https://github.com/o/.git",
        "https://github.com/o/n/issues/1",
        "https://gitlab.com/o/n/-/merge_requests/1",
        "https://bitbucket.org/o/n/pull-requests/1",
        "https://dev.azure.com/o/project",
        "https://example.com#@github.com/o/n",
        "git@-oProxyCommand=x:o/n",
    ],
)
def test_other_text_is_no_repositorys_address(text):
    assert parse(text) is None


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("https://github.com.example/o/n", "github.com.example"),
        ("https://github.com-work/o/n", "github.com-work"),
        ("https://github.com@example.com/o/n", "example.com"),
        ("git@github.com-work.example:o/n", "github.com-work.example"),
        ("git@notgithub.com:o/n", "notgithub.com"),
    ],
)
def test_a_host_that_resembles_github_is_not_taken_for_it(text, host):
    assert parse(text).host == host


@pytest.mark.parametrize(
    ("url", "ending", "branch"),
    [
        (GITHUB, "/tree/main", "main"),
        (GITHUB, "/tree/fix/a/", "fix/a"),
        (GITHUB, "/tree/a%23%C3%A9?x", "a#é"),
        (GITLAB, "/-/tree/fix/a?ref_type=heads", "fix/a"),
        (BITBUCKET, "/src/main/", "main"),
        (BITBUCKET, "/branch/fix/a", "fix/a"),
        (AZURE, "?path=/&version=GBfix%2Fa", "fix/a"),
        ("https://git.example.com/acme/calc", "/tree/dev", "dev"),
        ("https://git.example.com/acme/calc", "/-/tree/dev", "dev"),
    ],
)
def test_a_branchs_page_names_the_branch(url, ending, branch):
    address = parse(url + ending)
    assert address.url == url
    assert address.branch == branch


PIECES = [
    "https://",
    "ssh://",
    "git@",
    "me:s3cret@",
    "github.com",
    "a.example",
    ":",
    ":8",
    "/",
    "/o",
    "/n",
    "?",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_an_address_holds_no_password_and_reads_back_as_itself(text):
    if address := parse(text):
        assert "s3cret" not in address.url
        assert parse(address.url).url == address.url
