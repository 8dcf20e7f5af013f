"""The only way out of a `strict` sandbox: an HTTP proxy, and forwarded ports.

1. `allowed.py` lists in a policy what needs no ask: the settings' hosts and ports, and the agent's own service.
2. `Sandboxed` starts a `gateway.Gateway` with each program, and closes it afterwards.
3. `proxy.py` serves each connection. For any other host, `decider.py` asks the guard.
"""
