VERSION = "0.2.1.dev1"


def is_newer(version: str, than: str) -> bool:
    ours, theirs = ([int(part) for part in text.split(".") if part.isdecimal()] for text in (version, than))
    return ours > theirs
