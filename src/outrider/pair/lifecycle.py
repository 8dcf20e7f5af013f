"""Making a channel, looking at it, closing it and clearing it away."""

from __future__ import annotations

import contextlib
import json
import os
from itertools import count

from outrider.core.errors import PairError, RepositoryError
from outrider.pair.channel import CHANNELS, ROLES, Channel, other, overwrite, refuse_symlink, timestamp
from outrider.pair.inbox import Inbox
from outrider.pair.presence import listeners
from outrider.pair.remove_old_refs import upgrade


def create(name: str | None) -> tuple[Channel, str]:
    """A new channel for the project in the working folder, and why it has no baselines, if git failed."""
    from outrider.pair.baselines import Repository, WorkTreeView

    refuse_symlink(CHANNELS)
    if name is not None and (
        name in ("", ".", "..") or "/" in name or "\\" in name or not name.isprintable()
    ):
        raise PairError(f"{name!r} cannot be a channel's id.", "Use one plain name, such as `review`.")
    os.makedirs(CHANNELS, exist_ok=True)
    upgrade(os.getcwd())
    name = name or _claim_number()
    channel = Channel(f"./{CHANNELS}/{name}")
    refuse_symlink(channel.folder)
    os.makedirs(channel.folder, exist_ok=True)
    with channel.locked("new"):
        if os.path.exists(channel.file("channel.json")):
            raise PairError(f"The channel {channel.path} already exists.", "Use it, or choose another id.")
        for role in ROLES:
            for file, text in ((f"to-{role}.jsonl", ""), (f"to-{role}.seq", "0"), (f"{role}.offset", "0")):
                overwrite(channel.file(file), text)
        with contextlib.suppress(OSError):  # some shared disks have no permissions
            os.chmod(channel.folder, 0o700)  # the inboxes will hold chat, and lines of private files
        trouble = ""
        try:
            look = WorkTreeView(Repository(channel.project), channel, ROLES[0])
            for role in ROLES:
                look.store(role)
        except RepositoryError as error:
            trouble = error.cause
        except PairError:  # outside git, all but `changes` works
            pass
        about = {"version": 1, "id": name, "createdAt": timestamp()}
        overwrite(channel.file("channel.json"), json.dumps(about, indent=2, ensure_ascii=False) + "\n")
    return channel, trouble


def _claim_number() -> str:
    for number in count(1):
        with contextlib.suppress(FileExistsError):
            os.mkdir(f"{CHANNELS}/{number}")
            break
    return str(number)


def status(channel: Channel) -> dict[str, object]:
    inboxes = {role: Inbox(channel, role) for role in ROLES}
    live = {role: listeners(channel, role) for role in ROLES}
    return {
        "channel": channel.path,
        "perRole": {
            role: {"total": inbox.total(), "unread": sum(1 for _ in inbox.unread())}
            for role, inbox in inboxes.items()
        },
        "listening": {role: None if names is None else bool(names) for role, names in live.items()},
        "closed": channel.closed,
    }


def close(channel: Channel, role: str | None) -> None:
    """Tell the other side, or both, and take no more messages."""
    with channel.locked("close"):
        if channel.closed:
            return
        for recipient in (other(role),) if role else ROLES:
            Inbox(channel, recipient).append("close", "The channel is closed. Stop listening.")
        overwrite(channel.own("closed"), timestamp())
    os.utime(channel.file("channel.json"), follow_symlinks=False)  # wakes the listeners


def closed_channels() -> list[Channel]:
    channels = (Channel(f"./{CHANNELS}/{name}") for name in _names(CHANNELS))
    return [channel for channel in channels if channel.closed]


def remove(channel: Channel, *, force: bool) -> None:
    from shutil import rmtree

    parent = os.path.dirname(channel.folder)
    if os.path.basename(parent) != CHANNELS:
        raise PairError(
            f"{channel.path} is not in a {CHANNELS} folder.", "Remove it yourself if you are sure."
        )
    if not force and (reason := _reason_to_keep(channel)):
        raise PairError(f"The channel {channel.path} {reason}.", "Pass --force to remove it all the same.")
    refuse_symlink(channel.folder)
    # Moved first, so that a listener finds it gone, and writes nothing into what is being removed.
    doomed = f"{channel.folder}.{os.urandom(4).hex()}.removed"
    os.rename(channel.folder, doomed)
    rmtree(doomed)


def tidy(project: str) -> None:
    """Drop what is left of the project's channels that are gone."""
    upgrade(project)
    with contextlib.suppress(OSError):
        os.rmdir(os.path.join(project, CHANNELS))


def _reason_to_keep(channel: Channel) -> str:
    from outrider.pair.draft_store import Copies

    if not channel.closed:
        return "is still open: `outrider pair close` comes first"
    if (copies := Copies(channel)).paths():
        return "has drafts that were never sent"
    for role in ROLES:
        if any(message.type == "chat" for message in Inbox(channel, role).unread()):
            return f"has chat that {role} has not read"
        answers = [answer for _, answer in copies.histories[role]]
        if not all(answers):
            return "has a diff that was never answered"
        if answers[-1:] == ["error"]:
            return "ends with a diff that was not applied"
    return ""


def _names(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []
