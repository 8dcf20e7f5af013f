"""Reading and replacing another program's text files, which keep their bytes, mode and symlink."""

import os
import stat

from outrider.core.errors import SettingsError
from outrider.core.limits import FOREIGN_SETTINGS_BYTES, MIB
from outrider.host import files
from outrider.host.process import caller


def read_text(path: str) -> str:
    """Read another program's settings, with any BOM and CRLF still in them. With no file, the text is empty."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise SettingsError(f"{path} is not a file.", "Move it away.")
    try:
        data = files.read_if_there(path, FOREIGN_SETTINGS_BYTES + 1) or b""
        if len(data) > FOREIGN_SETTINGS_BYTES:
            raise SettingsError(f"{path} is larger than {FOREIGN_SETTINGS_BYTES // MIB} MiB.", "Trim it.")
        return data.decode()
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.", "Mend its permissions.") from None


def write_text(path: str, text: str) -> None:
    """Replace a file's text, whole or not at all.

    A symlink stays one, and its target keeps its mode. A read-only file is refused.
    """
    target = os.path.realpath(path)
    temporary = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        files.make_folders(os.path.dirname(target))
        mode = 0o666 & ~caller.current().umask
        if os.path.exists(target):
            mode = stat.S_IMODE(os.stat(target).st_mode)
            if not mode & stat.S_IWUSR:
                raise PermissionError(0, "it is read-only")
        with open(temporary, "xb", opener=files.private) as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        os.chmod(temporary, mode)
        os.replace(temporary, target)
    except OSError as error:
        if os.path.exists(temporary):
            files.remove(temporary)
        raise SettingsError(
            f"Cannot write to {path}: {error.strerror}.", "Mend its permissions, or free some space."
        ) from None
