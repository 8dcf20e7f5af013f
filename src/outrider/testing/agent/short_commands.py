"""The subcommands that print an answer and exit."""

import json
import os
import sys

from outrider.testing.agent.config import new_id
from outrider.testing.agent.invocation import EMAIL, STDOUT, Invocation, write


def version(invocation: Invocation) -> None:
    write(STDOUT, invocation.options.version + "\n")


def status(invocation: Invocation) -> None:
    """Print the sign-in. Like Cursor, it exits 0 either way, ignores API keys, and misses an expired login."""
    has_login = invocation.login_works or invocation.options.expired
    answer: dict[str, object] = {"status": "authenticated" if has_login else "unauthenticated"}
    answer |= dict.fromkeys(("isAuthenticated", "hasAccessToken", "hasRefreshToken"), has_login)
    if invocation.login_works:
        text = f"✓ Logged in as {EMAIL}"
        answer["userInfo"] = {
            "email": EMAIL,
            "userId": 1,
            "firstName": "Scripted",
            "lastName": "Agent",
            "createdAt": "2026-01-01T00:00:00.000Z",
        }
    else:
        text = "Logged in (unable to fetch user details)" if has_login else "Not logged in"
        answer["message"] = text
    _print_answer(invocation, answer, text)


def login(invocation: Invocation) -> None:
    invocation.state.set_options({"signed_out": False, "expired": False})
    write(STDOUT, f"Logged in as {EMAIL}\n")


def logout(invocation: Invocation) -> None:
    invocation.state.set_options({"signed_out": True, "expired": False})
    write(STDOUT, "Logged out\n")


def about(invocation: Invocation) -> None:
    answer: dict[str, object] = {
        "cliVersion": invocation.options.version,
        "latestStatus": "up_to_date",
        "latestVersion": invocation.options.version,
        "model": invocation.model_name,
        "subscriptionTier": "Pro" if invocation.login_works else None,
        "osPlatform": sys.platform,
        "osArch": os.uname().machine,
        "userEmail": EMAIL if invocation.login_works else None,
        "terminalProgram": "unknown",
        "shell": os.path.basename(os.environ.get("SHELL", "sh")),
        "lastRequestId": None,
    }
    _print_answer(invocation, answer, "\n".join(f"{name}  {value}" for name, value in answer.items()))


def models(invocation: Invocation) -> None:
    invocation.require_sign_in()
    rows = ""
    for model, name in invocation.models.items():
        marks = []
        if model == invocation.model:
            marks.append("current")
        if model == "auto":
            marks.append("default")
        rows += f"{model} - {name} ({', '.join(marks)})\n" if marks else f"{model} - {name}\n"
    listing = f"Available models\n\n{rows}\nTip: choose one with --model <id>.\n"
    write(STDOUT, listing if rows else "No models available for this account.\n")


def create_chat(invocation: Invocation) -> None:
    invocation.require_sign_in()
    chat = new_id()
    invocation.config.chat(chat).add()
    write(STDOUT, chat + "\n")


def _print_answer(invocation: Invocation, answer: dict[str, object], text: str) -> None:
    if invocation.args.get("--format") == "json":
        text = json.dumps(answer, indent=2)
    write(STDOUT, text + "\n")
