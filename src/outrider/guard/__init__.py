"""The guard: a call becomes an `Entry` (entry/), which a `Policy` (policy/) gives a `Verdict`.

`decide` is the way in. `stopping` handles a call that a rule stops, and `record/` stores every call.
A hook imports these with the daemon down, so they use neither typing, dataclasses nor msgspec.
"""
