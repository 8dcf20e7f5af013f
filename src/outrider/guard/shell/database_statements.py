"""Finds statements that destroy stored data, in SQL and in the shells of MongoDB and Redis."""

import re

_STRINGS_AND_COMMENTS = r"(?s)'(?:[^']|'')*+'|--[^\n]*|/\*.*?(?:\*/|\Z)"
_ALWAYS_DESTRUCTIVE = (
    r"drop\s+(?:database|schema|table|keyspace|owned|role|user|tablespace|measurement)\b(?!\s+(?:if exists )?te?mp)"
    r"|truncate\s+[\w\"`]|alter\s+table\s+\S+\s+drop\s+column\b|flush(?:all|db)\b"
    r"|match\s*\(\w*\)\s*detach\s+delete"
)
_MONGO_CALLS = r"\.(?:dropDatabase\s*\(|drop\s*\(\s*\)|(?:deleteMany|remove)\s*\(\s*(?:\{\s*\}\s*)?\))"
_CHANGES_ROWS = r"delete from |update \S+ set "
_ONLY_SOME_ROWS = r"\bwhere\b(?!\s+(?:1|true|1\s*=\s*1)\s*$)|\blimit\b"
# These count at the start of any line, since not every client wants a semicolon between statements.
_DESTRUCTIVE_LINE = r"(?im)^(?:drop database|flushall)\b"
# This much is shown before a MongoDB call, to name its collection.
_CONTEXT_CHARS = 40


def destruction(text: str) -> str:
    """Return the first statement in the text that destroys data, or nothing."""
    if call := re.search(_MONGO_CALLS, text):
        return text[max(0, call.start() - _CONTEXT_CHARS) : call.end()]
    statements = re.sub(_STRINGS_AND_COMMENTS, " ", text).split(";")
    for statement in dict.fromkeys(statements):
        if _is_destructive(statement):
            return statement.strip()
    return ""


def _is_destructive(statement: str) -> bool:
    normalised = " ".join(statement.lower().split())
    if re.match(_CHANGES_ROWS, normalised) and not re.search(_ONLY_SOME_ROWS, normalised):
        return True
    return bool(re.match(_ALWAYS_DESTRUCTIVE, normalised) or re.search(_DESTRUCTIVE_LINE, statement))
