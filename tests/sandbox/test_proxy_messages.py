"""The proxy's reading and writing of HTTP heads, with h11 as the server that reads what it passes on."""

import h11
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core import limits
from outrider.host.sandbox.network import hosts
from outrider.host.sandbox.network.messages import Refusal, Request

POST = b"POST http://A.example:81/x?y HTTP/1.1\r\nHost: b.example\r\nContent-Length: 3\r\n\r\n"
CONNECT = b"CONNECT a.example:443 HTTP/1.1\r\nProxy-Authorization: Basic eDp5\r\n\r\n"
PIECES = [b"\r", b"\n", b"\r\n", b" ", b"\0", b":", b"@", b"/", b"[", b"]", b".", b"%", b"\xff", b"9"]


def read_by_h11(head):
    connection = h11.Connection(h11.SERVER)
    connection.receive_data(head)
    return connection.next_event()


def test_the_server_is_told_the_host_that_was_checked():
    passed_on = read_by_h11(Request(POST).for_server())
    assert passed_on.target == b"/x?y"
    assert dict(passed_on.headers)[b"host"] == b"a.example:81"


def test_the_proxys_token_goes_no_further():
    head = b"GET http://a.example HTTP/1.1\r\nPROXY-Authorization: Basic eDp5\r\n\r\n"
    assert b"eDp5" not in Request(head).for_server()
    assert b"eDp5" not in Request(CONNECT).for_proxy([])


@pytest.mark.parametrize(
    "head",
    [
        b"",
        b"GET /x HTTP/1.1\r\nHost: a.example\r\n\r\n",
        b"GET https://a.example/ HTTP/1.1\r\n\r\n",
        b"CONNECT a.example HTTP/1.1\r\n\r\n",
        b"GET http://a.example/ HTTP/1.1\r\nA: b\r\n folded\r\n\r\n",
        b"GET http://a.example/ HTTP/1.1\r\nA: b\rC: d\r\n\r\n",
        b"PUT http://a.example/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        b"PUT http://a.example/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"PUT http://a.example/ HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
        b"PUT http://a.example/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
    ],
)
def test_an_unclear_request_is_refused(head):
    with pytest.raises(Refusal) as refused:
        Request(head)
    assert refused.value.status == 400


def test_a_head_past_the_limit_is_refused():
    with pytest.raises(Refusal, match="65,536 bytes"):
        Request(CONNECT[:-2] + b"A: " + b"".ljust(limits.PROXY_HEAD_BYTES, b"b") + b"\r\n\r\n")


@given(st.text())
def test_any_reason_makes_one_well_formed_response(reason):
    connection = h11.Connection(h11.CLIENT)
    connection.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
    connection.receive_data(Refusal(403, reason).response())
    response = connection.next_event()
    assert response.status_code == 403
    assert len(response.headers) == 3


@given(
    st.sampled_from([POST, CONNECT]),
    st.lists(st.tuples(st.integers(0, 70), st.sampled_from(PIECES)), max_size=3),
)
def test_a_damaged_request_is_refused_or_passed_on_for_the_host_that_was_read(head, insertions):
    for place, piece in insertions:
        head = head[:place] + piece + head[place:]
    try:
        request = Request(head)
    except Refusal:
        return
    passed_on = request.for_proxy([])
    assert passed_on.count(b"\r\n\r\n") == 1
    assert passed_on.count(b"\n") == passed_on.count(b"\r\n") == passed_on.count(b"\r")
    again = Request(passed_on)
    assert (again.host, again.port, again.body_bytes) == (request.host, request.port, request.body_bytes)
    assert hosts.normalise(request.host) == request.host
