"""Programs that break no rule, but replace files. Only rescue copies need to know of them."""

from __future__ import annotations

from outrider.guard.entry.dangers import OVERWRITE
from outrider.guard.shell.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.programs import Models


def _in_place(run: Invocation) -> None:
    """Each file that it is given is replaced. A word that names no file does no harm here."""
    for word in Getopt(run.args).operands:
        run.files.endanger(OVERWRITE, word)


def _into_last(run: Invocation) -> None:
    if run.args[:1] == ["mogrify"]:
        _in_place(run)
    elif run.args:
        run.files.endanger(OVERWRITE, run.args[-1])


def _into_option(run: Invocation) -> None:
    for word in Getopt(run.args, "-o --output").values("-o --output"):
        run.files.endanger(OVERWRITE, word)


MODELS: Models = {
    "mogrify sd jpegoptim": _in_place,
    "convert magick ffmpeg": _into_last,
    "pandoc iconv": _into_option,
}
