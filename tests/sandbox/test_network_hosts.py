"""Names, patterns and kinds of address. These are text, and no test here makes a connection."""

import pytest

from outrider.core.errors import SettingsError
from outrider.host.sandbox.network import allowed, hosts
from outrider.host.sandbox.network.hosts import LINK_LOCAL, LOOPBACK, PRIVATE, PUBLIC, HostList
from outrider.host.sandbox.policy import STRICT, Policy


@pytest.mark.parametrize(
    ("authority", "expected"),
    [
        ("Example.COM:443", ("example.com", 443)),
        ("example.com.:443", ("example.com", 443)),
        ("bücher.example", ("xn--bcher-kva.example", 0)),
        ("[0:0::1]:80", ("::1", 80)),
        ("[::ffff:127.0.0.1]:80", ("127.0.0.1", 80)),
    ],
)
def test_a_host_has_one_spelling(authority, expected):
    assert hosts.split(authority) == expected


@pytest.mark.parametrize(
    "authority",
    [
        *("", ":80", "a..b", "a b", "a\n", "a/b", "a@b", "*.a", "a:0", "a:65536", "a:x", "a" * 64),
        *("2130706433", "0x7f.1", "127.1", "0177.0.0.1", "[fe80::1%eth0]", "[a.b]", "::1"),
    ],
)
def test_a_malformed_or_ambiguous_host_is_refused(authority):
    with pytest.raises(ValueError, match=r"\w"):
        hosts.split(authority)


@pytest.mark.parametrize(
    ("kind", "addresses"),
    [
        (
            LOOPBACK,
            "127.0.0.1 127.9.9.9 0.0.0.0 ::1 :: localhost app.localhost 64:ff9b::7f00:1 2002:7f00:1::",
        ),
        (LINK_LOCAL, "169.254.1.1 fe80::1 ::ffff:169.254.1.1"),
        (PRIVATE, "10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 fd00::1 fec0::1 224.0.0.1 ::10.0.0.1"),
        (PUBLIC, "93.184.215.14 172.32.0.1 2606:2800::1 64:ff9b::5db8:d70e example.com"),
    ],
)
def test_each_address_has_its_kind(kind, addresses):
    found = {address: hosts.kind_of(address) for address in addresses.split()}
    assert found == dict.fromkeys(addresses.split(), kind)


@pytest.mark.parametrize(
    ("entry", "host", "is_listed"),
    [
        ("example.com", "example.com:8443", True),
        (" Example.com. ", "example.com:443", True),
        ("example.com", "www.example.com:443", False),
        ("example.com:443", "example.com:80", False),
        ("https://example.com/simple/", "example.com:443", True),
        ("https://user:word@example.com/a?b=c://d", "example.com:443", True),
        ("https://example.com", "example.com:80", False),
        ("*.cursor.sh:443", "agentn.us.api5.cursor.sh:443", True),
        ("*.cursor.sh", "cursor.sh:443", False),
        ("*.cursor.sh", "notcursor.sh:443", False),
        ("*.cursor.sh", "a.cursor.sh.example.com:443", False),
        ("fd00::1", "[fd00:0::1]:80", True),
    ],
)
def test_a_pattern_lists_only_its_own_hosts(entry, host, is_listed):
    assert HostList([entry]).has(*hosts.split(host)) is is_listed


@pytest.mark.parametrize(
    ("entries", "address", "may_dial"),
    [
        ([], "93.184.215.14", True),
        ([], "10.1.2.3", False),
        ([], "127.0.0.1", False),
        ([], "169.254.1.1", False),
        (["a.example"], "10.1.2.3", True),
        (["a.example:80"], "10.1.2.3", False),
        (["10.1.2.3"], "10.1.2.3", True),
        (["*.example"], "10.1.2.3", True),
        (["*.example"], "127.0.0.1", False),
        (["*.example"], "169.254.1.1", False),
    ],
)
def test_an_address_that_is_not_public_must_be_listed(entries, address, may_dial):
    assert HostList(entries).may_dial("a.example", 443, address) is may_dial


@pytest.mark.parametrize("entry", ["*", "*.", "a.*.b", "a.example/path", "10.0.0.0/8", "localhost:80"])
def test_a_setting_that_cannot_work_is_refused(entry):
    with pytest.raises(SettingsError, match="cannot"):
        allowed.allow(Policy(STRICT), [entry])


def test_cursors_address_on_the_loopback_is_forwarded():
    policy = Policy(STRICT)
    allowed.allow_cursor(policy, {"CURSOR_BACKEND_URL": "http://127.0.0.1:8123/"})
    assert policy.ports == [8123]
    assert HostList(policy.hosts).has("api2.cursor.sh", 443)
