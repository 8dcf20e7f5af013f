"""The model of git, which starts in `command.py`.

The arguments alone say whether a command can lose local work (`destructive.py`), harm a remote (`push.py`), or
skip hooks and set up code (`hooks.py`). Where work could be lost, `losses.py` has `loss_queries.py` ask git whether
any really would be. `dangers.py` notes what needs a rescue copy first.
"""
