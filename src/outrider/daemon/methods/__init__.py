"""The daemon's RPC methods, which dispatch.py lists.

Every method must be harmless to repeat, since clients ask again after a restart.
"""
