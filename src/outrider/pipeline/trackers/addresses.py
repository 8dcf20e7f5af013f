"""Tells a ticket's address from free text."""

import re
from collections.abc import Mapping
from contextlib import suppress

from outrider.core.errors import UsageError
from outrider.pipeline.forge.github.urls import REPO, Addresses
from outrider.pipeline.forge.types import Address, TrackerName
from outrider.pipeline.sanitize.inbound import without_comments

_NUMBER = "[1-9][0-9]{0,8}"
_KEY = rf"[A-Za-z][A-Za-z0-9]{{0,9}}-{_NUMBER}"
_PATHS: dict[TrackerName, str] = {
    "github": rf"/({REPO})/(?:issues|pull)/({_NUMBER})",
    "linear": rf"/([\w-]+)/issue/({_KEY})",
    "shortcut": rf"/([\w-]+)/story/({_NUMBER})",
}
_HOSTS: dict[str, TrackerName] = {
    "linear.app": "linear",
    "app.shortcut.com": "shortcut",
    "app.clubhouse.io": "shortcut",
}
_MENTION = re.compile(
    r"\b(?i:close[sd]?|fix(?:e[sd])?|resolve[sd]?|implements?|refs?|part of|issue|ticket)[\s:*]{1,10}"
    rf"((?:{REPO})?#{_NUMBER}|https?://[^\s<>()]+/issues/{_NUMBER}|(?=[A-Z0-9]+-){_KEY})\b"
    r"|(https://(?:linear\.app|app\.shortcut\.com)/[\w/-]+)"
    rf"|\b(sc-{_NUMBER})\b"
)


def parse(text: str, env: Mapping[str, str]) -> Address | None:
    """The ticket or pull request that `text` names as a whole; None if it is free text. Asks nobody."""
    text = text.strip().removeprefix("<").removesuffix(">")
    if url := re.fullmatch(r"(?i)https?://(?:www\.)?([^\s/?#]++)([^\s?#]*+)\S*", text):
        host = url[1].lower()
        tracker = _HOSTS.get(host) or ("github" if Addresses.of(env).serves(host) else None)
        if tracker and (found := re.match(_PATHS[tracker] + "(?:/|$)", url[2], re.ASCII)):
            return Address(tracker, found[2].upper(), found[1])
        raise UsageError(
            "That address is not a ticket on GitHub, Linear or Shortcut.",
            "Give a ticket's own page, or describe the task. For GitHub Enterprise, set GITHUB_API_URL.",
        )
    if found := re.fullmatch(f"({REPO})?#({_NUMBER})", text):
        return Address("github", found[2], found[1] or "")
    if not re.fullmatch(_KEY, text):
        return None
    if text.lower().startswith("sc-"):
        linear, shortcut = (env.get(name, "").strip() for name in ("LINEAR_API_KEY", "SHORTCUT_API_TOKEN"))
        if linear and shortcut and text.startswith("SC"):
            raise UsageError(f"{text} could be in Linear or in Shortcut.", "Give the ticket's whole address.")
        if shortcut or not linear:
            return Address("shortcut", text[3:])
    return Address("linear", text.upper())


def without_title(url: str) -> str:
    """A ticket's address on Linear or Shortcut, less the end that spells out its private title."""
    return "/".join(url.strip("<>").split("/")[:6])


def mentioned(text: str, branch: str, env: Mapping[str, str]) -> list[Address]:
    """The tickets that a pull request is for, by its title and description, or else by its branch."""
    names = [found[found.lastindex or 0] for found in _MENTION.finditer(without_comments(text))]
    if not names and (env.get("LINEAR_API_KEY") or env.get("SHORTCUT_API_TOKEN")):
        title = text.partition("\n")[0]
        names = re.findall(rf"(?<!\w){_KEY}(?!\w)", f"{title} {branch}")[:1]
    addresses: dict[tuple[str, str], Address] = {}
    for name in names:
        with suppress(UsageError):
            if address := parse(name, env):
                addresses.setdefault((address.tracker, address.id), address)
    return list(addresses.values())
