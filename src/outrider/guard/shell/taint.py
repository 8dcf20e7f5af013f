"""Text that we cannot know is one character, which says where it came from.

The marks travel through variables, pipes and files as any text does, so `x=$(curl ...); eval "$x"` needs no
rule of its own. They are Unicode's noncharacters, and are taken out of the command beforehand.
"""

UNSET = "\ufdd0"  # A variable from outside the command, which may be empty.
OUTPUT = "\ufdd1"  # What some program printed.
FILE = "\ufdd2"  # What a local file holds, or an argument that is yet to be given.
DOWNLOAD = "\ufdd3"
SOCKET = "\ufdd4"
SECRET = "\ufdd5"  # A credential that a program printed.
KEY = "\ufdd6"  # A variable that is named like a credential.
ENVIRONMENT = "\ufdd7"
SETUP = "\ufdd8"  # What `ssh-agent` and its like print for `eval`.
EVERY = "\ufdd9"  # A list of every container, or of every process that has a common name.
ALL = UNSET + OUTPUT + FILE + DOWNLOAD + SOCKET + SECRET + KEY + ENVIRONMENT + SETUP + EVERY
SECRETS = SECRET + KEY + ENVIRONMENT


def among(text: str, marks: str = ALL) -> str:
    return "" if text.isascii() else "".join(mark for mark in marks if mark in text)


def shown(text: str) -> str:
    for mark in among(text):
        text = text.replace(mark, "…")
    return text


def names_secret(name: str) -> bool:
    endings = (
        *("SECRET", "TOKEN", "PASSWORD", "PASSWD", "_PASS", "_PAT", "APIKEY", "API_KEY", "ACCESS_KEY"),
        *("SECRET_KEY", "PRIVATE_KEY", "SIGNING_KEY", "ENCRYPTION_KEY", "MASTER_KEY", "ROLE_KEY"),
    )
    return name.endswith(endings) and not name.endswith(("PAGE_TOKEN", "NEXT_TOKEN"))


def seeks_secret(pattern: str) -> bool:
    words = ("secret", "token", "passw", "key", "credential", "aws", "akia", "api", "auth")
    return any(word in pattern.lower() for word in words)
