"""Judges `docker compose config`, which prints a project's settings with the values from its `.env` filled in."""

from __future__ import annotations

import re

from outrider.guard.entry.secret_lines import text_of
from outrider.guard.shell.arguments.getopt import Getopt
from outrider.guard.shell.budget import DISK_STEPS
from outrider.guard.shell.env_files.loading import secret_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

_USUAL_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_ONLY_NAMES = "-q --quiet --services --volumes --networks --images --profiles --hash -o --output"
_ENV_FILE_PATH = r"(?<![\w./-])(?=[\w./-]*\.env)[\w./-]+"


def prints_secret(invocation: Invocation) -> bool:
    """Whether the project's files use a secret from a file that is on this disk."""
    options = Getopt(invocation.args, "-f --file --env-file")
    if options.has(_ONLY_NAMES) or invocation.shell.remote or invocation.call_paths.entry.elsewhere:
        return False
    files = options.values("-f --file") or _USUAL_FILES
    return any(_uses_secret(invocation, options, invocation.files.path(file)) for file in files)


def _uses_secret(invocation: Invocation, options: Getopt, compose_file: str) -> bool:
    invocation.budget.spend(DISK_STEPS)
    text = text_of(compose_file) or ""
    folder = compose_file.rpartition("/")[0]
    # Each variable of a service's `env_file` is printed.
    if "env_file" in text:
        names = set(re.findall(_ENV_FILE_PATH, text))
        if any(secret_names(f"{folder}/{name}") for name in names):
            return True
    if options.has("--no-interpolate"):
        return False
    variables = set(re.findall(r"\$\{?(\w+)", text))
    env_files = [invocation.files.path(word) for word in options.values("--env-file")] or [f"{folder}/.env"]
    return any(variables.intersection(secret_names(path)) for path in env_files)
