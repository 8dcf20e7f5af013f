"""What is remembered about a workspace, in a private folder beside it."""

import json
import os

import msgspec
from msgspec import Struct

from outrider.host.files import read_if_there, write_whole

_FILE = "record.json"


class Built(Struct, frozen=True):
    """A file of the user's that a tool built from sources."""

    sources: str  # Their digest, in the user's checkout.
    copied_ns: int  # The copy's modification time, which a new build changes.


class WorkspaceState(Struct):
    origin: str
    filled: bool = False  # The checkout's submodules, dependencies and generated files have been brought.
    set_up: bool = False  # Its set-up has begun, so its teardown is due.
    port: int = 0
    environments: dict[str, str] = {}  # The copy of each of the user's Python environments.
    pythons: dict[str, str] = {}  # For a `python` on PATH, the environment that takes its place.
    shared: list[str] = []  # Folders in the user's checkout that are not the project's.
    built: dict[str, Built] = {}  # By its path from the top, or in full if it is in an environment.
    links: list[str] = []  # The project's symbolic links, as against any that an agent made.
    added_to_copies: list[str] = []  # The files that we added to installed copies of the project's packages.
    lacks_submodules: bool = False
    notes: list[str] = []  # What its preparation had to tell the user.


def private_folder_of(path: str) -> str:
    parent, name = os.path.split(path)
    return os.path.join(parent, f".{name}.outrider")


def load(path: str) -> WorkspaceState | None:
    data = read_if_there(os.path.join(private_folder_of(path), _FILE))
    return msgspec.convert(json.loads(data), WorkspaceState) if data else None


def load_or_new(origin: str, path: str) -> WorkspaceState:
    state = load(path) or WorkspaceState(origin)
    state.origin = origin  # The user may have moved their checkout.
    return state


def save(path: str, state: WorkspaceState) -> None:
    # Unlike msgspec, json can write a file name that is not UTF-8.
    data = json.dumps(msgspec.to_builtins(state)).encode()
    write_whole(os.path.join(private_folder_of(path), _FILE), data)
