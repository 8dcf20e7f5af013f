"""Picks the forge that serves a repository. No other module may import a forge's own code."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from outrider.pipeline.forge.github.urls import GitHubUrls
from outrider.pipeline.forge.types import REPO_PATTERN, TrackerName

if TYPE_CHECKING:
    from outrider.pipeline.forge.http import RetryPolicy
    from outrider.pipeline.forge.protocol import Forge


def connect_forge(env: Mapping[str, str], repo: str, retry_policy: RetryPolicy) -> Forge:
    """The forge of `repo`, which is `owner/name`, with its address and its token from `env`."""
    # Slow to load, and the commands that only report on traces need no forge.
    from outrider.pipeline.forge.github.client import GitHub

    return GitHub(env, repo, retry_policy)


def is_forge_repository(host: str, path: str, env: Mapping[str, str]) -> bool:
    """Whether a git remote at this host and path is a repository on a forge that we know."""
    if not re.fullmatch(REPO_PATTERN, path):
        return False
    return host == "github.com" or host == urlsplit(GitHubUrls.from_env(env).server).hostname


def forge_tracker_at(host: str, env: Mapping[str, str]) -> TrackerName | None:
    """The name of the forge's tracker whose pages are on this host, if there is one."""
    return "github" if GitHubUrls.from_env(env).serves(host) else None
