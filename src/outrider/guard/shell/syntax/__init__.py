"""Turns the text of a shell command into a tree. It does no I/O.

`parser.py` reads commands and builds on `words.py`, which reads quotes and expansions. `tree.py` defines what
they return.
"""
