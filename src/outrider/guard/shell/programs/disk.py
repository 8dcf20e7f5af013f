"""Programs that delete, move, copy, pack and search for files."""

from __future__ import annotations

import os
import re

from outrider.guard.entry.dangers import COPY, MOVE, OVERWRITE, UNPACK
from outrider.guard.entry.paths import OUTSIDE, ROOT, within
from outrider.guard.shell import taint
from outrider.guard.shell.disk_state import is_unchanged
from outrider.guard.shell.find_arguments import Find
from outrider.guard.shell.getopt import Getopt
from outrider.guard.shell.programs.network import is_remote, note_mirroring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.programs import Models

_COPY_VALUED = {
    "rsync": "-e -f --rsh --exclude --include --filter --exclude-from --files-from --port",
    "scp": "-i -P -o -F -J -l",
    "install": "-m -o -g -t --mode --target-directory",
}
# What people put after a file's name to keep a copy of it.
_BACKUP_ENDING = (
    r"(?i)~|[._-](?:ba?k|bkp|backup|orig|original|old|saved?|copy|prev|before|pre-|\d{6})[\w.…-]*"
)


def _remove(run: Invocation) -> str:
    options = Getopt(run.args, "-n -s" if run.program == "shred" else "")
    for path in options.operands:
        if run.program == "shred" and path.startswith("/dev/"):
            run.files.write(path)
        else:
            # Without -r, `rm *` spares the folders.
            run.files.delete(path, whole=run.program != "rm" or options.has("-r -R --recursive"))
    return ""


def _copy(run: Invocation) -> str:
    options = Getopt(run.args, _COPY_VALUED.get(run.program, "-t -S --target-directory"))
    sources = list(options.operands)
    if run.program == "install" and options.has("-d"):
        return _create(run)
    folder = options.value("-t --target-directory") if run.program not in ("rsync", "scp") else ""
    if (run.program == "rsync" and options.has("-n --dry-run")) or len(sources) < (1 if folder else 2):
        return taint.OUTPUT
    target = folder or sources.pop()
    into = bool(folder) or len(sources) > 1 or target.endswith(("/", ".")) or _is_folder(run, target)
    for source in sources:
        name = os.path.basename((source.partition(":")[2] if is_remote(source) else source).rstrip("/"))
        content = _take(run, source, target, options)
        made = f"{target}/{name}" if into else target
        if run.program == "cp" and not options.has("-s -l") and _is_new_backup_of_hook(run, source, made):
            for path in (os.path.normpath(run.files.path(made)), run.shell.places.real(run.files.path(made))):
                run.effect("back-up-hook", path)
        if not is_remote(target):
            adds = into or run.program == "ln" or options.has("-r -R -a") or not _is_in_home(run, target)
            run.files.write(made, content, adds=adds, keeps=True)
            _note_dangers(run, source, target, made, options)
        if run.program == "ln":
            run.files.link(made, source)
    if run.program == "mv" and target == "/dev/null":
        run.effect("write-device")
    if any(name.startswith("--del") and name != "--delay-updates" for name in options.given):
        note_mirroring(run, target)
    return ""


def _note_dangers(run: Invocation, source: str, target: str, made: str, options: Getopt) -> None:
    """`made` is where the source arrives, unless only what is in it goes into the folder `target`."""
    if (run.program == "rsync" and source.endswith("/")) or options.has("-T --no-target-directory"):
        made = target
    if is_remote(source):
        run.files.endanger(UNPACK, made)
    elif not options.has("-n --no-clobber --ignore-existing"):
        run.files.endanger(COPY, made, source)
    if run.program == "mv":
        run.files.endanger(MOVE, source, made)


def _is_new_backup_of_hook(run: Invocation, source: str, target: str) -> bool:
    """Such a copy never runs, unless it lies in a folder of which every file does, such as `pre-commit.d`."""
    original, copy = (os.path.normpath(run.files.path(word)) for word in (source, target))
    if not re.search(r"/(?:hooks|\.githooks|\.husky)/|/hooks\.json$", original) or ".d/" in original:
        return False
    if not copy.startswith(original) or not re.fullmatch(_BACKUP_ENDING, copy.removeprefix(original)):
        return False
    return not os.path.lexists(copy) and is_unchanged(run, lambda command: command.program == "cp")


def _stays_secret(run: Invocation, source: str, target: str) -> bool:
    """Whether a copy is as secret as its source: beside it under a name like its own, or in another worktree."""
    if target.startswith(source + "."):
        return not re.search(
            r"(?i)example|sample|template|tpl|dist|defaults|schema|\.md$", target[len(source) :]
        )
    name = os.path.basename(source)
    if not name.startswith(".env") or is_remote(target) or run.shell.remote:
        return False
    keeps_name = os.path.basename(target) == name or target.endswith(("/", ".")) or _is_folder(run, target)
    places = run.shell.places
    made = target if os.path.basename(target) == name else f"{target}/{name}"
    tops = [places.worktree_of(places.real(run.files.path(word))) for word in (source, made)]
    return keeps_name and all(tops) and tops[0] != tops[1]


def _is_in_home(run: Invocation, word: str) -> bool:
    return within(os.path.normpath(run.files.path(word)), run.shell.places.home)


def _is_folder(run: Invocation, word: str) -> bool:
    path = run.files.path(word)
    known = path in ("/tmp", run.shell.places.home) or path.endswith(("/.cursor", "/.outrider"))
    return known or os.path.isdir(path)


def _take(run: Invocation, source: str, target: str, options: Getopt) -> str:
    """What a copy, a move or a link does to its source. Returns what the new file holds."""
    if is_remote(source):
        run.files.read(source.partition(":")[2])
        return taint.DOWNLOAD
    if run.program == "mv" or options.has("--remove-source-files"):
        path = os.path.normpath(run.files.path(source))
        inside = path.removeprefix(run.shell.places.home + "/")
        # Bringing a download into the project loses nothing.
        if inside[0] in "/." or "/" not in inside or "*" in inside or run.files.zone(source) != OUTSIDE:
            run.files.delete(source, whole="*" not in source, keeps=True)
    if run.program == "ln":
        return run.files.read(source)
    if _stays_secret(run, source, target):
        return run.files.content(source)
    return run.files.read(source, deep=True)


def _create(run: Invocation) -> str:
    for path in Getopt(run.args, "-m -d -t -r" if run.program != "install" else "-m -o -g").operands:
        run.files.create(path)
    return ""


def _truncate(run: Invocation) -> str:
    for path in Getopt(run.args, "-s -r -l -o --size").operands:
        run.files.write(path)
        if run.files.zone(path) == ROOT:
            run.effect("delete-workspace")
    return ""


def _permissions(run: Invocation) -> str:
    recursive = any(arg in ("--recursive", "-hR") or arg.startswith("-R") for arg in run.args)
    words = [arg for arg in run.args if not arg.startswith("-") or arg[1:2] in ("r", "w", "x", "i")]
    mode, *paths = words or [""]
    # Making one's own file private, or a program, is routine anywhere.
    routine = not recursive and mode.lstrip("0u") in ("+x", "a+x", "600", "400", "700", "755")
    for path in paths:
        if "/.git/hooks" in run.files.path(path) and mode.endswith(("-x", "000", "644", "600")):
            run.effect("git-skip-hooks")
        if routine and not run.files.path(path).startswith(("/etc", "/bin", "/usr/bin", "/dev")):
            run.files.create(path)
        else:
            run.files.write(
                path, run.files.content(path), adds=not (recursive and _is_in_home(run, path)), keeps=True
            )
    return ""


def _edit(run: Invocation) -> str:
    """Editors and their like, which an agent can only use with a script."""
    options = Getopt(run.args, "-c -p -i -d -e -S -u --cmd")
    for code in options.values("-c --cmd"):
        if code.lstrip(":").startswith("!"):
            run.follow(code.lstrip(":!"))
    scripted = run.program not in ("vi", "vim", "nvim") or options.has("-c -e -s")
    paths = [path for path in options.operands[run.program == "rename" :] if not path.startswith("+")]
    for path in paths[:1] if run.program == "patch" else paths:
        run.files.read(path)
        if scripted:
            run.files.write(path)
    return taint.OUTPUT


def _dd(run: Invocation) -> str:
    operands = dict(arg.partition("=")[::2] for arg in run.args)
    home = run.shell.places.home
    source, target = (operands.get(key, "-").replace("~/", home + "/", 1) for key in ("if", "of"))
    content = run.read([source])
    run.files.write(target, content)
    return content if target == "-" else ""


def _tar(run: Invocation) -> str:
    args = [f"-{arg}" if at == 0 and arg.isalpha() else arg for at, arg in enumerate(run.args)]
    # Old tar takes the letters first and their values after, so `f` need not be the last.
    args[:1] = [arg.replace("f", "") + "f" if arg[1:].isalpha() and "f" in arg else arg for arg in args[:1]]
    options = Getopt(args, "-f -C -T -X --file --directory --exclude --files-from")
    for code in options.values("--checkpoint-action --to-command"):
        run.follow(code.removeprefix("exec="))
    archive, folder = options.value("-f --file") or "-", options.value("-C --directory") or "."
    if options.has("-c -r -u --create --append"):
        for path in options.operands:
            run.files.read(os.path.join(folder, path), deep=True)
            if options.has("--remove-files"):
                run.files.delete(os.path.join(folder, path))
        run.files.write(archive, adds=True)
    elif options.has("-x --extract") and not options.has("-O --to-stdout"):
        run.files.write(folder, adds=True, keeps=True)
        run.files.endanger(UNPACK, folder)
    return taint.OUTPUT + taint.among(run.stdin, taint.DOWNLOAD)


def _zip(run: Invocation) -> str:
    args = run.args[: run.args.index("-x")] if "-x" in run.args else run.args
    options = Getopt(args, "-d -P")
    if run.program == "unzip":
        run.files.write(options.value("-d"), adds=True, keeps=True)
        # Unless it is told to, unzip asks on its input before it replaces a file.
        if options.has("-o") or run.stdin:
            run.files.endanger(UNPACK, options.value("-d") or ".")
    elif run.program != "zip" and args[:1] in (["x"], ["e"]):
        run.files.endanger(UNPACK, next((arg[2:] for arg in args if arg.startswith("-o")), "."))
    elif run.program == "zip" or args[:1] == ["a"]:
        archive, *paths = options.operands[run.program != "zip" :] or [""]
        run.files.write(archive, adds=True, keeps=True)
        run.read(paths, deep=True)
        for path in paths if options.has("-m") and run.program == "zip" else ():
            run.files.delete(path)
    return taint.OUTPUT


def _compress(run: Invocation) -> str:
    options = Getopt(run.args, "-o -r --output --recipient" if run.program in ("gpg", "age") else "")
    content = run.read(options.operands) if not options.has("--import --verify") else ""
    run.files.write(options.value("-o --output"), adds=True)
    unpacks = run.program == "gunzip" or options.has("-d --decompress")
    for path in options.operands if unpacks and options.has("-f --force") else ():
        run.files.endanger(OVERWRITE, os.path.splitext(path)[0])
    return taint.OUTPUT + taint.among(content)


def _find(run: Invocation) -> str:
    find = Find(run.args)
    run.shell.budget.spend(len(find.expression) * len(find.starts))
    found = [path for start in find.starts for path in find.stand_ins(start)]
    for path in found if "-delete" in find.expression else ():
        run.files.delete(path)
    commands = (run.fill(action, "{}", path) for action in find.actions for path in found)
    outputs = [run.shell.fork().run(command, "") for command in commands]
    return "".join(outputs) if find.actions else "\n".join(found) + "\n"


def _fd(run: Invocation) -> str:
    flags = ("-x", "-X", "--exec", "--exec-batch")
    at = next((at for at, arg in enumerate(run.args) if arg in flags), len(run.args))
    options = Getopt(run.args[:at], "-e -t -E -d --extension --type --exclude --max-depth")
    pattern, *starts = options.operands or [""]
    names = [f"{taint.OUTPUT}/*.{ending.lstrip('.')}" for ending in options.values("-e --extension")]
    names = names or [taint.OUTPUT if pattern.strip(".") else "*"]
    found = [f"{start}/{name}" for start in starts or ["."] for name in names]
    action = [word for word in run.args[at + 1 :] if word != "{}"]
    return run.shell.fork().run(action + found, "") if action else "\n".join(found)


MODELS: Models = {
    "rm unlink shred srm wipe rimraf del-cli trash trash-put": _remove,
    "cp mv ln install rsync scp ditto": _copy,
    "mkdir touch mkfifo": _create,
    "truncate fallocate": _truncate,
    "chmod chown chgrp chattr setfacl": _permissions,
    "vi vim nvim ed ex patch rename": _edit,
    "dd dcfldd": _dd,
    "tar bsdtar": _tar,
    "zip unzip 7z 7za 7zz rar": _zip,
    "gzip gunzip bzip2 xz zstd gpg age": _compress,
    "find": _find,
    "fd fdfind": _fd,
}
