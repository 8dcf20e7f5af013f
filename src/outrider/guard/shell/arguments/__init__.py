"""Reads the arguments of programs.

`getopt.py` serves most programs, and `find.py` and `grep.py` the two whose arguments several modules need.
`patterns.py` matches arguments against the command patterns of rules.
"""
