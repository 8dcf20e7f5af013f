"""Works out whether a command that reads a file such as `.env` shows any secret in it.

`loading.py` covers commands that only put the file into the environment. `pipelines.py` follows the file's
lines from stage to stage of a pipeline, and `filters.py` says which of them grep, cut, sed and awk let through.
"""
