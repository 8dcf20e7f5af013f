"""GitHub as plain, blocking calls. Every write is safe to repeat after a lost reply or a kill.

Text goes out as given, so pass a model's through `prose` first; and it comes in as written, so
pass it through `untrusted.fence` before a model reads it.
"""
