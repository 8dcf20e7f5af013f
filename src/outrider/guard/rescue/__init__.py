"""Rescue copies: what a call is about to destroy, and git could not give back, is copied first.

An entry names its `dangers`. `targets` and `endangered_files` find the files behind them, `make_copies` copies
those, `storage` stores and bounds the copies, and `restore` brings one back.
Only a call that has a danger loads any of this.
"""
