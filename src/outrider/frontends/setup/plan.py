"""Describes set-up as a list of changes to files, which is worked out in full before any of it is done."""

import os
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from outrider.core.errors import SettingsError
from outrider.core.limits import MIB, SETTINGS_BYTES
from outrider.host.config_edit import text_files
from outrider.host.config_edit.checksum_footer import is_untouched, stamped

NAME = "outrider"

_SKILL = os.path.join(os.path.dirname(__file__), "skill.md")
_FIRST_STAMP = "<!-- `outrider setup` leaves this file alone once you change it: "


class PlannedFile(NamedTuple):
    """The text that one file is to have."""

    path: str
    text: str | None  # None removes the file.


def apply(changes: list[PlannedFile]) -> None:
    for path, text in changes:
        if text is None:
            _remove(path)
        else:
            text_files.write_text(path, text)


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError as error:
        raise SettingsError(f"Cannot remove {path}: {error.strerror}.", "Mend its permissions.") from None
    folder, name = os.path.split(path)
    if name == "SKILL.md" or os.path.basename(folder) == NAME:
        with suppress(OSError):  # It holds something else.
            os.rmdir(folder)


def change_file(path: str, text: str | None) -> list[PlannedFile]:
    """Return the change that gives a file this text, or no change if it is like that already."""
    if text is None:
        return [PlannedFile(path, None)] if os.path.lexists(path) else []
    return [] if text_files.read_text(path) == text else [PlannedFile(path, text)]


def change_skill(
    skills_folder: str, *, remove: bool, name: str = NAME, source: str = _SKILL
) -> list[PlannedFile]:
    """Return the change that installs or removes a skill. One that the user wrote or edited is left alone."""
    path = os.path.join(skills_folder, name, "SKILL.md")
    installed = text_files.read_text(path).removeprefix("\ufeff")
    if installed and not (is_untouched(installed) or _has_first_stamp(installed)):
        return []
    if remove:
        return change_file(path, None)
    ours = stamped(text_files.read_text(source), NAME)
    if installed.split() == ours.split():  # They differ in white space at most.
        return []
    return change_file(path, ours)


def _has_first_stamp(text: str) -> bool:
    """Say whether a skill is unedited, by the older form of checksum footer that some installed skills have."""
    body, _, rest = text.replace("\r\n", "\n").partition(_FIRST_STAMP)
    return rest.rstrip() == f"{sha256(body.encode()).hexdigest()[:12]} -->"


def read_settings(path: str) -> str:
    """Read a host's TOML or YAML, and refuse a large file, since they are parsed far more slowly than JSON."""
    text = text_files.read_text(path)
    if len(text.encode()) > SETTINGS_BYTES:
        raise SettingsError(f"{path} is larger than {SETTINGS_BYTES // MIB} MiB.", "Trim it.")
    return text
