"""Follows code that a command gives to Python, Node, Ruby, Perl and their like.

This is no parser of those languages. `source.py` sets the strings aside, since a string is data until it reaches
a call that acts. `effects.py` finds such calls, and `source.py` works out their arguments from strings, the home
folder and simple assignments.
"""
