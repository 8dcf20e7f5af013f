"""Decides what an agent on this machine gets of its caller's environment: everything but the secrets."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from outrider.core.redaction import Redactor, secrets_in
from outrider.core.secret_variables import CURSOR_KEYS, has_secret_name, is_proxy, secrets_within
from outrider.core.wording import one_line
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.host.process.own_processes import CURSOR, is_for_network, own_environment
from outrider.host.settings import user_settings

_ALLOWED = (
    *CURSOR,
    *("OUTRIDER_HOME", "OUTRIDER_SANDBOX", "PATH", "SHELL", "TERM", "TZ"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "NVM_DIR"),
    *("JAVA_HOME", "GOPATH", "GOROOT", "CARGO_HOME", "RUSTUP_HOME"),
)
_PROVIDERS = (
    "AI_GATEWAY ANTHROPIC AZURE AZURE_OPENAI CEREBRAS CLAUDE CLAUDE_CODE CO CODEX CODESTRAL COHERE DASHSCOPE"
    " DEEPINFRA DEEPSEEK FIREWORKS FIREWORKS_AI GEMINI GLM GOOGLE GOOGLE_GENERATIVE_AI GROQ KIMI LITELLM LLM"
    " MINIMAX MISTRAL MOONSHOT NOUS NVIDIA OLLAMA OPENAI OPENCODE OPENROUTER PERPLEXITY QWEN TOGETHER"
    " TOGETHER_AI XAI ZAI ZHIPU"
)
_PROVIDER_KEY = re.compile(
    rf"(?:{'|'.join(_PROVIDERS.split())})_(?:API_KEY|AUTH_TOKEN|OAUTH_TOKEN)"
    r"|AWS_BEARER_TOKEN_BEDROCK|ANTHROPIC_CUSTOM_HEADERS|OPENCODE_CONFIG_CONTENT"
)
_ON_OR_OFF = re.compile(r"(?i)|[01]|true|false|yes|no|on|off|none")
_PASSWORD = re.compile(r"(?i)(?:PASS(?:W(?:OR)?D|PHRASE)?|PWD?|SECRET|TOKEN|API_?KEY)$")
_AMOUNT_DIGITS = 10
_PATH = re.compile(r"(?:~|\.{1,2})?/[\w.@ /-]*")
_GIT_PAIR = re.compile(r"GIT_CONFIG_(?:KEY|VALUE)_(\d+)")
_SECRET_GIT_SETTING = re.compile(r"(?i)extraheader|password|token|secret")

_KNOWN_FORMS = Redactor()


class AgentEnvironment(NamedTuple):
    """The variables that an agent gets, and the sorted names of those that it does not."""

    env: dict[str, str]
    withheld: list[str]


def environment_for_agent(home: Home, env: Mapping[str, str], *, cursor: bool = True) -> AgentEnvironment:
    """Take the secrets out of `env`, for Cursor's agent or, with `cursor=False`, for another ACP agent.

    An `env=` that the caller wrote out is not filtered.
    """
    if not cursor:
        env = {name: value for name, value in env.items() if name not in CURSOR_KEYS}
    if caller.current().chose_env:
        return AgentEnvironment(dict(env), [])
    passed = {*CURSOR_KEYS, *user_settings(home).pass_env}

    def is_needed(name: str) -> bool:
        if name in passed or is_proxy(name):
            return True
        return not cursor and bool(_PROVIDER_KEY.fullmatch(name))

    secret = {name: env[name] for name in secret_names(env) if not is_needed(name)}
    values = secrets_in(secret)
    copies = {name for name in env if _holds_any(env[name], values) and not is_needed(name)}
    withheld = sorted({*secret, *copies})
    return AgentEnvironment(without(env, withheld), withheld)


def allow_listed(home: Home, *also: str) -> dict[str, str]:
    """Build the `env=` of a caller that is a program with keys of its own: a fixed list, `pass_env` and `also`."""
    named = {*_ALLOWED, *also, *user_settings(home).pass_env}
    return own_environment() | {
        name: value for name, value in os.environ.items() if name in named or is_for_network(name)
    }


def withheld_note(home: Home, names: list[str]) -> str:
    return (
        f"Withheld from the agent, since they look secret: {one_line(', '.join(names), 2000)}."
        f" To pass one on, add its name to `pass_env` in {home.settings}."
    )


def secret_names(env: Mapping[str, str]) -> Iterator[str]:
    """Yield the names of the variables that look secret, by their name or by their value."""
    for name, value in env.items():
        if _is_secret(name, value.strip()) or _is_secret_git_value(name, env):
            yield name


def without(env: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """Return `env` without these names. Git's numbered settings are renumbered, since git refuses a gap in them."""
    remaining = {name: value for name, value in env.items() if name not in names}
    if not any(map(_GIT_PAIR.fullmatch, names)):
        return remaining
    count = env.get("GIT_CONFIG_COUNT", "")
    pair_count = min(int(count), len(env)) if count.isdecimal() else 0
    numbers = range(pair_count)
    pairs = [(remaining.get(f"GIT_CONFIG_KEY_{n}"), remaining.get(f"GIT_CONFIG_VALUE_{n}")) for n in numbers]
    complete_pairs = [(key, value) for key, value in pairs if key is not None and value is not None]
    remaining = {name: value for name, value in remaining.items() if not _GIT_PAIR.fullmatch(name)}
    for number, (key, value) in enumerate(complete_pairs):
        remaining[f"GIT_CONFIG_KEY_{number}"] = key
        remaining[f"GIT_CONFIG_VALUE_{number}"] = value
    remaining["GIT_CONFIG_COUNT"] = str(len(complete_pairs))
    return remaining


def _holds_any(value: str, secrets: list[str]) -> bool:
    """Whether a value contains one of the secrets, other than as part of a path that exists.

    A password may be the name of a folder too, and the agent still needs PATH and HOME.
    """
    for secret in secrets:
        holding = (part for part in value.split(os.pathsep) if secret in part)
        if secret in value and not any(map(os.path.exists, holding)):
            return True
    return False


def _is_secret(name: str, value: str) -> bool:
    if _ON_OR_OFF.fullmatch(value) or _is_path(name, value):
        return False
    if has_secret_name(name) or name.upper().endswith("ACCESS_KEY_ID"):
        # Such as MAX_TOKENS. A password can be all digits too.
        is_amount = value.isdecimal() and len(value) <= _AMOUNT_DIGITS and not _PASSWORD.search(name)
        return not is_amount
    return bool(secrets_within(name, value)) or _KNOWN_FORMS.text(value) != value


def _is_path(name: str, value: str) -> bool:
    """Whether a value is one or more paths. A key in base64 can look so, but it has no dot and names no file."""
    if not all(_PATH.fullmatch(part) for part in value.split(os.pathsep) if part):
        return False
    return not has_secret_name(name) or "." in value or os.path.exists(value)


def _is_secret_git_value(name: str, env: Mapping[str, str]) -> bool:
    if name == "GIT_CONFIG_PARAMETERS":
        return bool(_SECRET_GIT_SETTING.search(env[name]))
    if not name.startswith("GIT_CONFIG_VALUE_"):
        return False
    return bool(_SECRET_GIT_SETTING.search(env.get(name.replace("VALUE", "KEY"), "")))
