"""The service that hosts a repository and its pull requests, as plain, blocking calls.

`protocol.Forge` says what every forge can do, and `connect` picks the one to use.

Text goes out as given, so pass a model's through `sanitize.outbound.prose` first. It comes in as written, so
pass it through `sanitize.inbound.fence` before a model reads it.
"""
