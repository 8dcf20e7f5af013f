"""`outrider pipeline matrix` and `init`: the commands for GitHub Actions."""

from __future__ import annotations

import json
import os
from argparse import Namespace

from outrider.core.errors import RepositoryError
from outrider.frontends.cli import exit_codes, output
from outrider.host.git.command import top_level
from outrider.pipeline import github_actions, workflow_files
from outrider.pipeline import platforms as pipeline_platforms


def print_matrix(args: Namespace) -> int:
    platforms = pipeline_platforms.detect(args.repo)
    github_actions.set_output("matrix", json.dumps(pipeline_platforms.as_json(platforms)))
    github_actions.set_output("platforms", ",".join(platforms))
    output.print_json(pipeline_platforms.as_json(platforms))
    return exit_codes.OK


def write_workflows(args: Namespace) -> int:
    top = top_level(args.repo)
    if top is None:
        raise RepositoryError(f"{os.path.abspath(args.repo)} is not in a git repository.", "Go to one.")
    written = workflow_files.init(top, force=args.force)
    output.print_result({"written": written}, "\n".join(written), as_json=args.json)
    output.print_note(
        "Commit these. Then, in the repository's settings on GitHub:\n"
        "  1. Add the secret CURSOR_API_KEY.\n"
        "  2. Add the variable OUTRIDER_PACKAGE: what pip should install, such as git+https://...@COMMIT.\n"
        "  3. Give the environment `outrider` required reviewers, if your plan has them.\n"
        "     Without them, you approve by starting the workflow `Outrider publish`.\n"
        "  4. Add the secret GH_BOT_TOKEN, or let Actions create pull requests."
    )
    return exit_codes.OK
