"""Outrider's version, and how two versions compare."""

VERSION = "0.2.1.dev1"


def is_newer(version: str, than: str) -> bool:
    return _numbers(version) > _numbers(than)


def _numbers(version: str) -> list[int]:
    """Return the parts that are plain numbers. One such as `dev1` is left out."""
    return [int(part) for part in version.split(".") if part.isdecimal()]
