"""Models of the programs that send and fetch over the network."""

from __future__ import annotations

import os
import re

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# The options of curl and wget that take a value: a request's body, a file to upload, or something else.
_BODY = (
    "-d -F --data --data-binary --data-raw --data-ascii --data-urlencode --form --json --post-data "
    "--body-data"
)
_UPLOAD = "-T --upload-file --post-file --body-file"
_OTHER = "-H -u -X -A -e -b -c -w -m -x -K -E --header --user --request --cert --key --cacert --oauth2-bearer"
_CURL_VALUED = f"{_BODY} {_UPLOAD} {_OTHER}"
# wget gives the short ones other meanings.
_WGET_VALUED = "-P " + " ".join(name for name in _CURL_VALUED.split() if name.startswith("--"))
# A body that comes from a file: `@file`, `field=@file` or `field=<file`.
_BODY_FILE = r"(?:[\w-]*=?@|[\w-]+=<)([^;]+)"
# The parts of a variable's name that do not say which service it belongs to.
_GENERAL_WORDS = ("api", "key", "token", "secret", "access", "auth", "client", "password", "apikey")
_RCLONE_VALUED = (
    "--config --exclude --include --filter --exclude-from --filter-from --transfers --checkers --log-file "
    "--log-level --bwlimit --backup-dir"
)
# Cloud tools take local files after these words.
_UPLOAD_VERBS = ("cp", "sync", "copy", "mv", "put", "upload", "rsync", "send", "gist")


def is_remote(word: str) -> bool:
    """Whether the word is a path on another machine, such as `host:folder`."""
    host, colon, _ = word.partition(":")
    return bool(colon) and "/" not in host and len(host) > 1


def note_mirroring(invocation: Invocation, target: str) -> None:
    """Note the deletions of a program that removes from `target` whatever its source lacks."""
    if not is_remote(target):
        invocation.files.delete(target)
    elif not re.match(r"(?:/var)?/tmp/[^./*]", target.partition(":")[2]):
        invocation.note_effect("delete-outside", target)


def _note_sent(invocation: Invocation, content: str) -> None:
    if taint.marks_in(content, taint.SECRETS):
        invocation.note_effect("send-secret")


def fetch(invocation: Invocation) -> str:
    """Follow curl, wget or another HTTP client."""
    is_wget = invocation.program == "wget"
    output_options = "-O --output-document" if is_wget else "-o --output"
    valued = _WGET_VALUED if is_wget else _CURL_VALUED
    options = Getopt(invocation.args, f"{output_options} {valued}")
    urls = options.operands

    sent = "".join(options.values(_BODY) + urls)
    if files := _sent_files(invocation, options):
        sent += invocation.read(files)
    misdirects_key = taint.KEY in sent and _goes_to_other_service(invocation, urls)
    if taint.marks_in(sent, taint.SECRET + taint.ENVIRONMENT) or misdirects_key:
        invocation.note_effect("send-secret")

    targets = options.values(output_options)
    if not targets and (is_wget or options.has("-O --remote-name")):
        names = (os.path.basename(url.partition("?")[0]) for url in urls)
        targets = [os.path.join(options.value("-P"), name) for name in names]
    for target in targets:
        invocation.files.write(target, taint.DOWNLOAD, adds=True)
    prints_download = not targets or "-" in targets or "/dev/stdout" in targets
    return taint.DOWNLOAD if prints_download else ""


def _sent_files(invocation: Invocation, options: Getopt) -> list[str]:
    """Return the local files that an HTTP client reads."""
    paths = []
    for body in options.values(_BODY):
        if found := re.match(_BODY_FILE, body):
            paths.append(found[1])
    paths += [path for path in options.values(_UPLOAD) if path]
    paths += [url.removeprefix("file://") for url in options.operands if url.startswith("file://")]
    if invocation.program not in ("curl", "wget"):
        # HTTPie and its like take `field@file` as an operand, and send their input.
        paths += [operand.partition("@")[2] for operand in options.operands if re.match(r"\w*=?@", operand)]
        paths.append("-")
    return [invocation.call_paths.home + path[1:] if path.startswith("~/") else path for path in paths]


def _goes_to_other_service(invocation: Invocation, urls: list[str]) -> bool:
    """Whether a key goes to some service other than the one that its variable is named after."""
    variable = invocation.shared.secret_source[1:]  # Without the `$`.
    words = [word for word in variable.lower().split("_") if word not in _GENERAL_WORDS]
    if not words:
        return False
    services = ["github" if word == "gh" else word for word in words]
    # A host with a mark in it is unknown, and may be the right one.
    expected = ("localhost", "127.0.0.1", *taint.ALL, *services)
    return not any(name in host for host in map(_host_of, urls) for name in expected)


def _host_of(url: str) -> str:
    authority = url.rpartition("//")[2].partition("/")[0]
    return authority.rpartition("@")[2].lower()


def connect(invocation: Invocation) -> str:
    """Follow netcat, socat or another program that joins its input and output to a connection."""
    exec_options = "-e -c --exec --sh-exec"
    has_exec_address = any(arg.lower().startswith(("exec:", "system:")) for arg in invocation.args)
    if has_exec_address or Getopt(invocation.args, exec_options).has(exec_options):
        invocation.note_effect("remote-shell")
    # socat names a file as `FILE:path,options`.
    addresses = [arg for arg in invocation.args if arg.lower().startswith(("file:", "open:"))]
    files = [address.partition(":")[2].partition(",")[0] for address in addresses]
    _note_sent(invocation, invocation.read([*files, "-"]))
    return taint.SOCKET


def mail(invocation: Invocation) -> str:
    attachments = Getopt(invocation.args, "-a -A -s --attach").values("-a -A --attach")
    _note_sent(invocation, invocation.read([*attachments, "-"]))
    return taint.OUTPUT


def look_up_host(invocation: Invocation) -> str:
    """A secret can leave as part of a host's name."""
    _note_sent(invocation, "".join(invocation.args))
    return taint.OUTPUT


def upload(invocation: Invocation) -> None:
    """Follow a cloud tool, which may send local files."""
    operands = Getopt(invocation.args).operands
    for index, word in enumerate(operands[:3]):
        if word in _UPLOAD_VERBS:
            sources = operands[index + 1 :]
            if operands[0] not in ("gist", "release", "send"):
                sources = sources[:-1]  # The last is the destination.
            paths = [source.rpartition(":")[2] for source in sources if "://" not in source]
            _note_sent(invocation, invocation.read(paths, deep=True))
            break
    body_options = "--body-file --input"
    for path in Getopt(invocation.args, body_options).values(body_options):
        _note_sent(invocation, invocation.read([path]))


def rclone(invocation: Invocation) -> None:
    options = Getopt(invocation.args, _RCLONE_VALUED)
    targets = options.operands[2:]  # After the verb and the source.
    is_safe = options.has("-n --dry-run -i --interactive --backup-dir --help")
    if options.first_operand in ("sync", "bisync") and targets and not is_safe:
        remote_targets = [target for target in targets if is_remote(target) or target.startswith(":")]
        if remote_targets:
            invocation.note_effect("delete-outside", remote_targets[0])
        else:
            invocation.files.delete(targets[0])
    upload(invocation)


def lftp(invocation: Invocation) -> None:
    """`mirror --delete` removes files on the server."""
    if re.search(
        r"\bmirror\b(?![^;]*--dry-run)[^;]*\s(?:--delete|-\w*e)",
        " ".join((*invocation.args, invocation.stdin)),
    ):
        invocation.note_effect("delete-outside")
