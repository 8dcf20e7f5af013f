"""Gives package managers the user's mirrors and certificates, without the tokens that stand beside them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from outrider.core import limits
from outrider.core.redaction import Redactor
from outrider.core.secret_variables import has_secret_name, secrets_within
from outrider.host import files
from outrider.host.sandbox.bubblewrap import cache_name
from outrider.host.sandbox.policy import READ, Mount
from outrider.host.sandbox.toolchains import Places

# Each with the variable that moves it, its usual place, and the file in it if that is a folder.
_USERS_FILES = (
    ("NPM_CONFIG_USERCONFIG", "~/.npmrc", ""),
    ("npm_config_userconfig", "", ""),
    ("", "~/.yarnrc", ""),
    ("", "~/.yarnrc.yml", ""),
    ("", "~/.bunfig.toml", ""),
    ("", "$XDG_CONFIG_HOME/pnpm/rc", ""),
    ("PIP_CONFIG_FILE", "", ""),
    ("", "$XDG_CONFIG_HOME/pip/pip.conf", ""),
    ("", "~/.pip/pip.conf", ""),
    ("UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml", ""),
    ("", "$XDG_CONFIG_HOME/pypoetry/config.toml", ""),
    ("CONDARC", "~/.condarc", ""),
    ("GOENV", "$XDG_CONFIG_HOME/go/env", ""),
    ("CARGO_HOME", "~/.cargo", "config.toml"),
    ("CARGO_HOME", "~/.cargo", "config"),
    ("", "~/.m2/settings.xml", ""),
    ("", "~/.gemrc", ""),
    ("MISE_GLOBAL_CONFIG_FILE", "$XDG_CONFIG_HOME/mise/config.toml", ""),
    ("", "~/.tool-versions", ""),
    ("", "~/.asdfrc", ""),
)
_SYSTEM_FILES = (
    *("/etc/environment", "/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/npmrc"),
    *("/usr/etc/npmrc", "/usr/local/etc/npmrc", "/etc/conda/.condarc"),
)
# Where an installation, or a folder on PATH, can keep credentials of its own.
_IN_TOOLCHAINS = (".npmrc", "etc/npmrc", "pip.conf", ".condarc", ".env", ".netrc")
_OF_NODE_VERSIONS = ("versions/node", "installs/node", "installs/nodejs", "node")

_MIRROR_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX"),
    *("UV_EXTRA_INDEX_URL", "NPM_CONFIG_REGISTRY", "npm_config_registry", "GOPROXY"),
)
_CERTIFICATE_VARIABLE = r"(?i)(?:_CA_BUNDLE|_CA_CERTS|_CERT|_CERT_FILE|_CERT_DIR|_CAINFO|_CAFILE)$"
_CERTIFICATE_SETTING = r"""(?im)^\W*(?:cert|cafile|cainfo|ssl_verify|httpsCaFilePath)\W+?([/~][^"'\r\n]*)"""
_USER_IN_URL = r"(?<=://)[^\s/]*@|(?<=/)t/[\w-]+/(?=\w)"  # The second is how conda writes a token.
# A name and the start of its value, first in a line or further on, as in an inline table.
_FIRST_SETTING = r"""^\W*?(?:export\s+)?(?://\S*:)?(\w[\w.-]*)["']?(?:\s*[=:]|\s)\s*(\S*)"""
_LATER_SETTING = r"""[{,]\s*["']?([\w.-]+)["']?\s*[=:]\s*([^\s,]*)"""
# The line, with the rest of a text in triple quotes, or with the lines of a YAML block.
_WHOLE_SETTING = (
    r"(?m)^[^\n]*?(\"{3}|'{3})(?s:.*?)\1.*\n?|^([ \t]*)\S.*:[ \t]+[|>][+-]?\r?\n(?:\2[ \t]+.*\n?)*|^.*\n?"
)
_SECRET_SETTING = r"(?i)_auth|npmAuth|^key$|^_?password$"
_SECRET_ELEMENTS = r"(?s)<(servers|[\w.-]*(?i:password|passphrase|token|secret|key))>.*?</\1>"
_PRIVATE_KEY = r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----"


def users_files(places: Places) -> list[str]:
    found = (os.path.join(places.find(variable, usual), name) for variable, usual, name in _USERS_FILES)
    return [os.path.normpath(path) for path in found if os.path.isabs(path)]


def among(toolchains: Iterable[str]) -> Iterator[str]:
    """The settings files that a sandbox would see with the system's folders and these."""
    yield from _SYSTEM_FILES
    for root in toolchains:
        yield from (os.path.join(root, name) for name in _IN_TOOLCHAINS)
        for versions in (os.path.join(root, name) for name in _OF_NODE_VERSIONS):
            if os.path.isdir(versions):
                yield from (os.path.join(versions, name, "etc/npmrc") for name in os.listdir(versions))


def read(path: str) -> str | None:
    """The text of a settings file, or None if there is none that can be read."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    return os.fsdecode(files.read_if_there(path, limits.SETTINGS_BYTES) or b"")


def copy(path: str, text: str, folder: str) -> Mount:
    """Show `text` at `path`, from a file in `folder`."""
    source = os.path.join(folder, "settings", cache_name(path))
    if read(source) != text:
        os.makedirs(os.path.dirname(source), 0o700, exist_ok=True)
        temporary = f"{source}.{os.urandom(4).hex()}"
        with open(temporary, "wb", opener=files.private) as file:
            file.write(os.fsencode(text))
        os.replace(temporary, source)
    return Mount(path, READ, source)


def without_secrets(text: str) -> str:
    text = re.sub(_PRIVATE_KEY, "", text)
    text = re.sub(_SECRET_ELEMENTS, "", text)
    text = re.sub(_USER_IN_URL, "", text)
    known_forms = Redactor()
    settings = (match[0] for match in re.finditer(_WHOLE_SETTING, text))
    return "".join(
        setting for setting in settings if not _is_secret(setting) and known_forms.text(setting) == setting
    )


def certificates(places: Places, settings: Iterable[str]) -> list[str]:
    """The certificates that the variables and the `settings` texts name. A file with a private key is left out."""
    named = [places.named(name) for name in places.env if re.search(_CERTIFICATE_VARIABLE, name)]
    for text in settings:
        named += [places.find("", path.strip()) for path in re.findall(_CERTIFICATE_SETTING, text)]
    return [path for path in dict.fromkeys(named) if path and "PRIVATE KEY-----" not in (read(path) or "")]


def mirror_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The mirrors whose address holds a password, without it. An agent is not given such a variable."""
    addresses = {name: env[name] for name in _MIRROR_VARIABLES if name in env}
    return {
        name: re.sub(_USER_IN_URL, "", address)
        for name, address in addresses.items()
        if secrets_within(name, address)
    }


def _is_secret(setting: str) -> bool:
    for written, value in (*re.findall(_FIRST_SETTING, setting), *re.findall(_LATER_SETTING, setting)):
        name = re.sub(r"[.-]", "_", written)
        is_switch = value.lower() in ("true", "false")
        if not is_switch and (re.search(_SECRET_SETTING, name) or has_secret_name(name)):
            return True
    return bool(secrets_within("", setting))
