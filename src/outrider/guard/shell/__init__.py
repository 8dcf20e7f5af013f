"""Works out what a shell command would do, without running it.

Start at `interpreter.analyse`. A command goes through these steps:

1. `syntax/` parses its text into a tree.
2. `interpreter.py` follows the tree as a shell would, but takes every branch. `expansion.py` expands the words.
   Text that cannot be known beforehand, such as a program's output, is replaced by a mark from `taint.py`.
3. Each program that would start is an `Invocation`. Its model in `programs/` reads its arguments with the help
   of `arguments/`, notes its effects, and returns what it would print. `inline_code/` follows other languages.
4. `files.py` turns the words that name files into the entry's reads, writes and deletes. `env_files/` works out
   whether a read of a file such as `.env` shows a secret.
5. `final_folder.py` goes over the tree again, to find the folders in which the command may leave the shell.

The result is a filled-in `Entry`, which `guard/policy` judges. `budget.py` limits the work for one command.

A hook may import this package on every call, so its modules avoid `typing` and `dataclasses`, compile most
patterns only when they need them, and import what is seldom needed inside functions.
"""
