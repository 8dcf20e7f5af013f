"""Statements that destroy stored data, in SQL and in the shells of MongoDB and Redis."""

import re

_NOISE = r"(?s)'(?:[^']|'')*+'|--[^\n]*|/\*.*?(?:\*/|\Z)"
_ALWAYS = (
    r"drop\s+(?:database|schema|table|keyspace|owned|role|user|tablespace|measurement)\b(?!\s+(?:if exists )?te?mp)"
    r"|truncate\s+[\w\"`]|alter\s+table\s+\S+\s+drop\s+column\b|flush(?:all|db)\b"
    r"|match\s*\(\w*\)\s*detach\s+delete"
)
_CALLS = r"\.(?:dropDatabase\s*\(|drop\s*\(\s*\)|(?:deleteMany|remove)\s*\(\s*(?:\{\s*\}\s*)?\))"
_NARROWED = r"\bwhere\b(?!\s+(?:1|true|1\s*=\s*1)\s*$)|\blimit\b"


def destruction(text: str) -> str:
    """The first such statement in `text`, or nothing."""
    if found := re.search(_CALLS, text):
        return text[max(0, found.start() - 40) : found.end()]
    for statement in dict.fromkeys(re.sub(_NOISE, " ", text).split(";")):
        lower = " ".join(statement.lower().split())
        every_row = re.match(r"delete from |update \S+ set ", lower) and not re.search(_NARROWED, lower)
        if (
            every_row
            or re.match(_ALWAYS, lower)
            or re.search(r"(?im)^(?:drop database|flushall)\b", statement)
        ):
            return statement.strip()
    return ""
