import asyncio
import socket

import pytest

from outrider.host.jsonrpc import METHOD_NOT_FOUND, RpcError, StreamEndpoint


def test_both_sides_call_with_the_same_ids_and_a_closed_side_fails_at_once():
    async def main():
        async def answer_left(method, params):
            return params["n"] + 1

        async def answer_right(method, params):
            if method == "leave":
                right.close()
            if method != "relay":
                raise RpcError(METHOD_NOT_FOUND, "No such method.")
            return await right.call("add", params)

        ends = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        left = StreamEndpoint(*ends[0], answer_left)
        right = StreamEndpoint(*ends[1], answer_right)
        serving = asyncio.gather(left.serve(), right.serve())
        assert await left.call("relay", {"n": 1}) == 2
        with pytest.raises(RpcError, match="No such method"):
            await left.call("other", {})
        for method in ("leave", "relay"):
            with pytest.raises(ConnectionResetError):
                await left.call(method, {})
        await serving

    asyncio.run(main())
