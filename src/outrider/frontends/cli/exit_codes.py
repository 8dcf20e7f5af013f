"""The exit codes of the `outrider` command."""

OK = 0
FAILED = 1
USAGE = 2
TIMED_OUT = 3
CANCELLED = 4
REFUSED = 5  # A check failed, or the guard said no.
NEEDS_A_PERSON = 6  # The pipeline stopped for a decision.
BUG = 70  # EX_SOFTWARE of sysexits.h.
INTERRUPTED = 130
