"""Recognising a ticket's address, in a command's argument or in a pull request's text. No I/O."""

import re
from collections.abc import Mapping
from contextlib import suppress

from outrider.core.errors import UsageError
from outrider.pipeline.forge.connect import forge_tracker_at
from outrider.pipeline.forge.types import REPO_PATTERN, Address, TrackerName
from outrider.pipeline.sanitize.inbound import without_comments

_NUMBER = "[1-9][0-9]{0,8}"
_KEY = rf"[A-Za-z][A-Za-z0-9]{{0,9}}-{_NUMBER}"  # Such as ENG-123.
# The path of a ticket's page. The groups are its repository or workspace, and its id.
_PATHS: dict[TrackerName, str] = {
    "github": rf"/({REPO_PATTERN})/(?:issues|pull)/({_NUMBER})",
    "linear": rf"/([\w-]+)/issue/({_KEY})",
    "shortcut": rf"/([\w-]+)/story/({_NUMBER})",
}
_HOSTS: dict[str, TrackerName] = {
    "linear.app": "linear",
    "app.shortcut.com": "shortcut",
    "app.clubhouse.io": "shortcut",
}
# A ticket after a word such as "Fixes", a link to Linear or Shortcut, or a Shortcut story's tag.
_MENTION = re.compile(
    r"\b(?i:close[sd]?|fix(?:e[sd])?|resolve[sd]?|implements?|refs?|part of|issue|ticket)[\s:*]{1,10}"
    rf"((?:{REPO_PATTERN})?#{_NUMBER}|https?://[^\s<>()]+/issues/{_NUMBER}|(?=[A-Z0-9]+-){_KEY})\b"
    r"|(https://(?:linear\.app|app\.shortcut\.com)/[\w/-]+)"
    rf"|\b(sc-{_NUMBER})\b"
)


def parse(text: str, env: Mapping[str, str]) -> Address | None:
    """The ticket or pull request that `text` names as a whole, or None if it is free text."""
    text = text.strip().removeprefix("<").removesuffix(">")
    if url := re.fullmatch(r"(?i)https?://(?:www\.)?([^\s/?#]++)([^\s?#]*+)\S*", text):
        host, path = url.groups()
        return _from_url(host.lower(), path, env)
    if reference := re.fullmatch(f"({REPO_PATTERN})?#({_NUMBER})", text):
        repo, number = reference.groups("")
        return Address("github", number, repo)
    if re.fullmatch(_KEY, text):
        return _from_key(text, env)
    return None


def _from_url(host: str, path: str, env: Mapping[str, str]) -> Address:
    tracker = _HOSTS.get(host) or forge_tracker_at(host, env)
    page = re.match(_PATHS[tracker] + "(?:/|$)", path, re.ASCII) if tracker else None
    if tracker is None or page is None:
        raise UsageError(
            "That address is not a ticket on GitHub, Linear or Shortcut.",
            "Give a ticket's own page, or describe the task. For GitHub Enterprise, set GITHUB_API_URL.",
        )
    namespace, id = page.groups()
    return Address(tracker, id.upper(), namespace)


def _from_key(key: str, env: Mapping[str, str]) -> Address:
    """A key is Linear's, except that `sc-123` is Shortcut's unless only Linear is set up."""
    if key.lower().startswith("sc-"):
        has_linear = bool(env.get("LINEAR_API_KEY", "").strip())
        has_shortcut = bool(env.get("SHORTCUT_API_TOKEN", "").strip())
        if has_linear and has_shortcut and key.startswith("SC"):
            raise UsageError(f"{key} could be in Linear or in Shortcut.", "Give the ticket's whole address.")
        if has_shortcut or not has_linear:
            return Address("shortcut", key[len("sc-") :])
    return Address("linear", key.upper())


def without_title(url: str) -> str:
    """A ticket's address on Linear or Shortcut, less the end that spells out its private title."""
    up_to_the_id = url.strip("<>").split("/")[:6]  # https://HOST/WORKSPACE/issue/ID
    return "/".join(up_to_the_id)


def address_of_page(tracker: TrackerName, id: str, url: str) -> Address:
    """The address of a ticket on Linear or Shortcut, whose page is at `url`."""
    url = without_title(url)
    workspace = url.split("/")[3]
    return Address(tracker, id, workspace, url)


def mentioned(text: str, branch: str, env: Mapping[str, str]) -> list[Address]:
    """The tickets that a pull request is for, by its title and description, or else by its branch."""
    # Of the pattern's groups, only one has text.
    names = ["".join(groups) for groups in _MENTION.findall(without_comments(text))]
    if not names and (env.get("LINEAR_API_KEY") or env.get("SHORTCUT_API_TOKEN")):
        title = text.partition("\n")[0]
        names = re.findall(rf"(?<!\w){_KEY}(?!\w)", f"{title} {branch}")[:1]
    addresses: dict[tuple[str, str], Address] = {}
    for name in names:
        with suppress(UsageError):
            if address := parse(name, env):
                addresses.setdefault((address.tracker, address.id), address)
    return list(addresses.values())
