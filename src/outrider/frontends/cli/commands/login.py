"""`outrider login`: run Cursor's own sign-in, or store an API key."""

import os
import subprocess
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import NamedTuple

from outrider.core.errors import NotSignedIn, ServiceError, UsageError
from outrider.frontends.cli import exit_codes, output, streams
from outrider.frontends.cli.parser import set_handler
from outrider.host.cursor import api, api_key
from outrider.host.cursor import cli as cursor_cli
from outrider.host.paths import Home
from outrider.host.settings import user_settings


class _Done(NamedTuple):
    """What a login did, for `--json` and as a sentence."""

    fields: dict[str, str | None]
    text: str


def add_login(parser: ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    # It takes a value only to refuse it: argparse's own refusal would print the key.
    what.add_argument(
        "--key",
        "--api-key",
        nargs="?",
        const="-",
        metavar="-",
        help="keep an API key, from a hidden prompt or stdin",
    )
    what.add_argument("--remove-key", action="store_true", help="remove the key that was kept")
    parser.add_argument("--no-keyring", action="store_true", help="keep the key in a file of mode 0600")
    parser.add_argument("pasted", nargs="*", help=SUPPRESS)  # A key without --key, refused in the same way.
    set_handler(parser, _login, "login", "login --key", "login --key < key.txt")


def _login(args: Namespace) -> int:
    home = Home.find()
    if args.pasted or args.key not in (None, "-"):
        raise UsageError(
            "A key on the command line can be seen by others, so it was not kept.",
            "Run `outrider login --key` and paste it, or send it on stdin.",
        )
    if args.no_keyring and not args.key:
        raise UsageError("--no-keyring goes with --key.", "Run `outrider login --key --no-keyring`.")
    if args.remove_key:
        done = _remove_key(home)
    elif args.key:
        done = _store_key(home, _read_key(), use_keyring=not args.no_keyring)
    else:
        done = _sign_in(home)
    if os.environ.get(api_key.KEY, "").strip():
        output.print_note(f"{api_key.KEY} is set here, and is used first wherever it is set.")
    output.print_result(done.fields, done.text, as_json=args.json)
    return exit_codes.OK


def _remove_key(home: Home) -> _Done:
    storage = api_key.forget_key(home)
    text = f"Removed the key from {storage}." if storage else "No key was kept."
    return _Done({"removed_from": storage}, text)


def _sign_in(home: Home) -> _Done:
    env = {
        name: value for name, value in os.environ.items() if name not in (api_key.KEY, "CURSOR_AUTH_TOKEN")
    }
    cli = cursor_cli.CursorCli(cursor_cli.find(env, user_settings(home).cursor_agent), env)
    cli.version()  # Raises unless the program starts and is Cursor's.
    child = cursor_cli.child_environment(env, None)
    code = subprocess.run([cli.program, "login"], env=child, stdout=sys.stderr).returncode
    if code != 0:
        raise NotSignedIn(
            f"Cursor's sign-in ended with exit code {code}.",
            "Try again; where there is no browser, set NO_OPEN_BROWSER=1, or use `outrider login --key`.",
        )
    email = cli.email()
    if api_key.key_location(home):
        output.print_note(
            "Runs use the key that was kept before this sign-in; `outrider login --remove-key` removes it."
        )
    return _Done({"account": email}, f"Signed in as {email}." if email else "Signed in.")


def _read_key() -> str:
    try:
        if sys.stdin.isatty():
            key = streams.read_hidden_input("API key from cursor.com/dashboard (not shown): ").strip()
        else:
            key = streams.read_input(2 * api_key.KEY_CHARS).decode("utf-8-sig", "replace").strip()
    except EOFError:
        key = ""
    if not key:
        raise UsageError("No key was given.", "Make one at cursor.com/dashboard.")
    if not api_key.is_key(key) or key.startswith((f"{api_key.KEY}=", '"', "'")):
        raise UsageError(
            "That is not an API key.",
            f"Give the key alone: one line of up to {api_key.KEY_CHARS:,} characters, with no name or quotes.",
        )
    return key


def _store_key(home: Home, key: str, *, use_keyring: bool) -> _Done:
    owner = None
    try:
        owner = api.key_owner({**os.environ, api_key.KEY: key})
    except NotSignedIn as error:
        raise NotSignedIn(
            f"{error.cause} It was not kept.", "Make a new one at cursor.com/dashboard."
        ) from None
    except ServiceError as error:
        output.print_note(f"The key was not checked: {error.cause} `outrider doctor` checks it again.")
    storage = api_key.store_key(home, key, use_keyring=use_keyring)
    whose = f" of {owner}" if owner else ""
    return _Done({"account": owner, "kept_in": storage}, f"Kept the key{whose} in {storage}.")
