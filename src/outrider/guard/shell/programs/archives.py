"""Models of the programs that pack, unpack, compress and encrypt files."""

from __future__ import annotations

import os

from outrider.guard.entry.dangers import OVERWRITE, UNPACK
from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, before

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation


def tar(invocation: Invocation) -> str:
    args = [_tar_letters_as_options(invocation.args[0]), *invocation.args[1:]] if invocation.args else []
    options = Getopt(args, "-f -C -T -X --file --directory --exclude --files-from")
    for code in options.values("--checkpoint-action --to-command"):
        invocation.follow_script(code.removeprefix("exec="))
    folder = options.value("-C --directory") or "."
    if options.has("-c -r -u --create --append"):
        for operand in options.operands:
            path = os.path.join(folder, operand)
            invocation.files.read(path, deep=True)
            if options.has("--remove-files"):
                invocation.files.delete(path)
        invocation.files.write(options.value("-f --file") or "-", adds=True)
    elif options.has("-x --extract") and not options.has("-O --to-stdout"):
        invocation.files.write(folder, adds=True, loses_nothing=True)
        invocation.files.endanger(UNPACK, folder)
    return taint.OUTPUT + taint.marks_in(invocation.stdin, taint.DOWNLOAD)


def _tar_letters_as_options(first_arg: str) -> str:
    """Turn `xfz` into `-xzf`. Old tar takes the letters first and their values after, so `f` need not be last."""
    letters = f"-{first_arg}" if first_arg.isalpha() else first_arg
    if letters[1:].isalpha() and "f" in letters:
        return letters.replace("f", "") + "f"
    return letters


def zip_(invocation: Invocation) -> str:
    """Follow zip and unzip, and 7z and rar, which take a verb first."""
    args = before(invocation.args, "-x")  # What follows is left out of the archive.
    options = Getopt(args, "-d -P")
    verb = args[0] if args else ""
    if invocation.program == "unzip":
        folder = options.value("-d")
        invocation.files.write(folder, adds=True, loses_nothing=True)
        # Unless it is told to, unzip asks on its input before it replaces a file.
        if options.has("-o") or invocation.stdin:
            invocation.files.endanger(UNPACK, folder or ".")
    elif invocation.program == "zip":
        _pack(invocation, options.operands, removes_sources=options.has("-m"))
    elif verb == "a":
        _pack(invocation, options.operands[1:], removes_sources=False)
    elif verb in ("x", "e"):
        folders = (arg.removeprefix("-o") for arg in args if arg.startswith("-o"))
        invocation.files.endanger(UNPACK, next(folders, "."))
    return taint.OUTPUT


def _pack(invocation: Invocation, operands: list[str], *, removes_sources: bool) -> None:
    archive, *sources = operands or [""]
    invocation.files.write(archive, adds=True, loses_nothing=True)
    invocation.read(sources, deep=True)
    if removes_sources:
        for source in sources:
            invocation.files.delete(source)


def compress(invocation: Invocation) -> str:
    valued = "-o -r --output --recipient" if invocation.program in ("gpg", "age") else ""
    options = Getopt(invocation.args, valued)
    content = "" if options.has("--import --verify") else invocation.read(options.operands)
    invocation.files.write(options.value("-o --output"), adds=True)
    unpacks = invocation.program == "gunzip" or options.has("-d --decompress")
    if unpacks and options.has("-f --force"):
        for path in options.operands:
            unpacked, _ = os.path.splitext(path)
            invocation.files.endanger(OVERWRITE, unpacked)
    return taint.OUTPUT + taint.marks_in(content)
