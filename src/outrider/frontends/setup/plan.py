"""What set-up would do, worked out in full before any of it is done."""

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


class Change(NamedTuple):
    path: str
    text: str | None  # None removes the file.


def apply(changes: list[Change]) -> None:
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


def changed(path: str, text: str | None) -> list[Change]:
    """Nothing, if the file is like that already."""
    same = not os.path.lexists(path) if text is None else text_files.read_text(path) == text
    return [] if same else [Change(path, text)]


def skill(skills_folder: str, *, remove: bool, name: str = NAME, source: str = _SKILL) -> list[Change]:
    """One that the user wrote or changed is left alone."""
    path = os.path.join(skills_folder, name, "SKILL.md")
    there = text_files.read_text(path).removeprefix("\ufeff")
    ours = stamped(text_files.read_text(source), NAME)
    if there and not (is_untouched(there) or _has_first_stamp(there)):
        return []
    return [] if there.split() == ours.split() and not remove else changed(path, None if remove else ours)


def _has_first_stamp(text: str) -> bool:
    """Whether it is just as set-up wrote it before it used `host.stamps`."""
    body, _, rest = text.replace("\r\n", "\n").partition(_FIRST_STAMP)
    return rest.rstrip() == f"{sha256(body.encode()).hexdigest()[:12]} -->"


def small_text(path: str) -> str:
    """A host's TOML or YAML, which are read far more slowly than JSON."""
    if len((text := text_files.read_text(path)).encode()) > SETTINGS_BYTES:
        raise SettingsError(f"{path} is larger than {SETTINGS_BYTES // MIB} MiB.", "Trim it.")
    return text
