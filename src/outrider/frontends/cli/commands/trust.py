"""`outrider trust`: confirm the code that a repository would run by itself."""

import os
from argparse import ArgumentParser, Namespace

from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.parser import set_handler
from outrider.host import trust
from outrider.host.git.command import top_level
from outrider.host.paths import Home


def add_trust(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PATH", nargs="?", default=".", help="the repository (default: this one)"
    )
    parser.add_argument("--revoke", action="store_true", help="take the confirmation back")
    set_handler(parser, _trust, "trust ~/src/calc")


def _trust(args: Namespace) -> int:
    repo, _ = _repo_and_folder(args.path)
    if args.revoke:
        trust.revoke(Home.find(), repo)
        trusted = []
        text = f"Nothing in {repo} is trusted now."
    elif trusted := confirm(args.path):
        text = f"Trusted in {repo}, until they change: {', '.join(trusted)}"
    else:
        text = f"{repo} brings no code that runs by itself."
    output.print_result({"repo": repo, "trusted": trusted}, text, as_json=args.json)
    return exit_codes.OK


def confirm(path: str) -> list[str]:
    """Trust the repository that holds `path`, and return the names of the files that this covers."""
    return trust.confirm(Home.find(), *_repo_and_folder(path))


def _repo_and_folder(path: str) -> tuple[str, str]:
    folder = os.path.realpath(os.path.expanduser(path))
    return top_level(folder) or folder, folder
