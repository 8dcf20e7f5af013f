"""Creating a channel, reading its status, closing it and removing it."""

from __future__ import annotations

import contextlib
import json
import os
from itertools import count

from outrider.core.errors import PairError, RepositoryError
from outrider.pair.channel import CHANNELS, ROLES, Channel, other_role, overwrite, refuse_symlink, timestamp
from outrider.pair.inbox import Inbox
from outrider.pair.presence import listeners
from outrider.pair.remove_old_refs import upgrade


def create(name: str | None) -> tuple[Channel, str]:
    """A new channel for the project in the working folder, and why it has no baselines, if git failed."""
    refuse_symlink(CHANNELS)
    if name is not None and not _is_plain_name(name):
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
            overwrite(channel.file(f"to-{role}.jsonl"), "")
            overwrite(channel.file(f"to-{role}.seq"), "0")
            overwrite(channel.file(f"{role}.offset"), "0")
        with contextlib.suppress(OSError):  # Some shared disks have no permissions.
            os.chmod(channel.folder, 0o700)  # The inboxes will hold chat, and lines of private files.
        git_failure = _take_first_baselines(channel)
        about = {"version": 1, "id": name, "createdAt": timestamp()}
        overwrite(channel.file("channel.json"), json.dumps(about, indent=2, ensure_ascii=False) + "\n")
    return channel, git_failure


def _is_plain_name(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and "\\" not in name and name.isprintable()


def _take_first_baselines(channel: Channel) -> str:
    """Store the work tree as each role's baseline. Gives the reason if git fails, and else nothing."""
    from outrider.pair.baselines import WorkTree, WorkTreeView

    try:
        work_tree = WorkTreeView(WorkTree(channel.project), channel, ROLES[0])
        for role in ROLES:
            work_tree.store(role)
    except RepositoryError as error:
        return error.cause
    except PairError:  # Outside git, everything but `changes` works.
        pass
    return ""


def _claim_number() -> str:
    """Make the folder of the lowest number that is free, and give that number."""
    for number in count(1):
        with contextlib.suppress(FileExistsError):
            os.mkdir(f"{CHANNELS}/{number}")
            break
    return str(number)


def status(channel: Channel) -> dict[str, object]:
    """What `pair status` prints. Whether a role is listening is None if it has only used cursor-pair."""
    counts = {}
    listening = {}
    for role in ROLES:
        inbox = Inbox(channel, role)
        counts[role] = {"total": inbox.total(), "unread": sum(1 for _ in inbox.unread())}
        names = listeners(channel, role)
        listening[role] = None if names is None else bool(names)
    return {"channel": channel.path, "perRole": counts, "listening": listening, "closed": channel.closed}


def close(channel: Channel, role: str | None) -> None:
    """Tell the other side, or both if there is no `role`, and take no more messages."""
    with channel.locked("close"):
        if channel.closed:
            return
        recipients = (other_role(role),) if role else ROLES
        for recipient in recipients:
            Inbox(channel, recipient).append("close", "The channel is closed. Stop listening.")
        overwrite(channel.own_file("closed"), timestamp())
    os.utime(channel.file("channel.json"), follow_symlinks=False)  # This wakes the listeners.


def closed_channels() -> list[Channel]:
    """The closed channels of the project in the working folder."""
    names = sorted(os.listdir(CHANNELS)) if os.path.isdir(CHANNELS) else []
    channels = (Channel(f"./{CHANNELS}/{name}") for name in names)
    return [channel for channel in channels if channel.closed]


def remove(channel: Channel, *, force: bool) -> None:
    """Delete a channel. Unless `force`, refuse if that would lose anything."""
    from shutil import rmtree  # Slow to load.

    parent = os.path.dirname(channel.folder)
    if os.path.basename(parent) != CHANNELS:
        raise PairError(
            f"{channel.path} is not in a {CHANNELS} folder.", "Remove it yourself if you are sure."
        )
    reason = "" if force else _reason_to_keep(channel)
    if reason:
        raise PairError(f"The channel {channel.path} {reason}.", "Pass --force to remove it all the same.")
    refuse_symlink(channel.folder)
    # Moved first, so that a listener finds it gone, and writes nothing into what is being removed.
    moved = f"{channel.folder}.{os.urandom(4).hex()}.removed"
    os.rename(channel.folder, moved)
    rmtree(moved)


def remove_leftovers(project: str) -> None:
    """Delete 0.2.0's refs, and the project's folder of channels if it is empty."""
    upgrade(project)
    with contextlib.suppress(OSError):
        os.rmdir(os.path.join(project, CHANNELS))


def _reason_to_keep(channel: Channel) -> str:
    from outrider.pair.draft_store import DraftStore

    if not channel.closed:
        return "is still open: `outrider pair close` comes first"
    drafts = DraftStore(channel)
    if drafts.paths():
        return "has drafts that were never sent"
    for role in ROLES:
        if any(message.type == "chat" for message in Inbox(channel, role).unread()):
            return f"has chat that {role} has not read"
        answers = [diff.answer for diff in drafts.histories[role]]
        if not all(answers):
            return "has a diff that was never answered"
        if answers and answers[-1] == "error":
            return "ends with a diff that was not applied"
    return ""
