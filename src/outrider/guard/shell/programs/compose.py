"""`docker compose config`, which prints a project's settings with the values from its `.env` filled in."""

from __future__ import annotations

import re

from outrider.guard.entry.secret_lines import text_of
from outrider.guard.shell.env_loading import secret_names
from outrider.guard.shell.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

_USUAL_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_ONLY_NAMES = "-q --quiet --services --volumes --networks --images --profiles --hash -o --output"


def prints_secret(run: Invocation) -> bool:
    """Whether the project's files use a secret from a file that is on this disk."""
    options = Getopt(run.args, "-f --file --env-file")
    if options.has(_ONLY_NAMES) or run.shell.remote or run.shell.places.entry.elsewhere:
        return False
    for file in map(run.files.path, options.values("-f --file") or _USUAL_FILES):
        run.shell.budget.spend(100)
        text, folder = text_of(file) or "", file.rpartition("/")[0]
        # Each variable of a service's `env_file` is printed.
        named = set(re.findall(r"(?<![\w./-])(?=[\w./-]*\.env)[\w./-]+", text)) if "env_file" in text else ()
        if any(secret_names(f"{folder}/{name}") for name in named):
            return True
        sources = list(map(run.files.path, options.values("--env-file"))) or [f"{folder}/.env"]
        used = set(re.findall(r"\$\{?(\w+)", text)) if not options.has("--no-interpolate") else set()
        if any(used.intersection(secret_names(source)) for source in sources):
            return True
    return False
