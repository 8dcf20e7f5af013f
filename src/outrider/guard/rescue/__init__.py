"""Rescue copies: what a call is about to destroy, and git could not give back, is copied first.

An entry names its `dangers`. `survey` finds the files behind them, `keeping` copies those, `shelf` stores and
bounds the copies, and `restoring` brings one back. Only a call that has a danger loads any of this.
"""
