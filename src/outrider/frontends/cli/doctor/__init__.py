"""`outrider doctor` and its checks."""
