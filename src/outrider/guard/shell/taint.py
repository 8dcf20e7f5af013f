"""Marks that stand for text which cannot be known before a command runs.

Each mark is one character, which says where the text came from. The marks travel through variables, pipes and
files as any text does, so `x=$(curl ...); eval "$x"` needs no rule of its own. They are Unicode's
noncharacters, and are taken out of the command beforehand.
"""

UNSET = "\ufdd0"  # A variable from outside the command, which may be empty.
OUTPUT = "\ufdd1"  # What some program printed.
FILE = "\ufdd2"  # What a local file holds, or an argument that is yet to be given.
DOWNLOAD = "\ufdd3"  # What a program such as curl fetched.
SOCKET = "\ufdd4"  # What arrives on a network connection.
SECRET = "\ufdd5"  # A credential that a program printed.
KEY = "\ufdd6"  # A variable that is named like a credential.
ENVIRONMENT = "\ufdd7"  # A list of all variables, with their values.
SETUP = "\ufdd8"  # What `ssh-agent` and its like print for `eval`.
EVERY = "\ufdd9"  # A list of every container, or of every process that has a common name.
ALL = UNSET + OUTPUT + FILE + DOWNLOAD + SOCKET + SECRET + KEY + ENVIRONMENT + SETUP + EVERY
SECRETS = SECRET + KEY + ENVIRONMENT
ELLIPSIS = "…"  # How a mark is shown to rules and to people.

_SECRET_NAME_ENDINGS = (
    *("SECRET", "TOKEN", "PASSWORD", "PASSWD", "_PASS", "_PAT", "APIKEY", "API_KEY", "ACCESS_KEY"),
    *("SECRET_KEY", "PRIVATE_KEY", "SIGNING_KEY", "ENCRYPTION_KEY", "MASTER_KEY", "ROLE_KEY"),
)
_SECRET_SEARCH_WORDS = ("secret", "token", "passw", "key", "credential", "aws", "akia", "api", "auth")


def marks_in(text: str, marks: str = ALL) -> str:
    """Return those of the `marks` that occur in the text."""
    return "" if text.isascii() else "".join(mark for mark in marks if mark in text)


def shown(text: str) -> str:
    """Return the text with an ellipsis in place of each mark."""
    for mark in marks_in(text):
        text = text.replace(mark, ELLIPSIS)
    return text


def names_secret(name: str) -> bool:
    """Whether a variable's name suggests that it holds a credential."""
    return name.endswith(_SECRET_NAME_ENDINGS) and not name.endswith(("PAGE_TOKEN", "NEXT_TOKEN"))


def seeks_secret(pattern: str) -> bool:
    """Whether a search pattern looks for credentials."""
    return any(word in pattern.lower() for word in _SECRET_SEARCH_WORDS)
