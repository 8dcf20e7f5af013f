"""Which of a caller's variables an agent gets."""

import subprocess

import pytest

from outrider.core.redaction import secrets_in
from outrider.host.paths import Home
from outrider.host.process.agent_environment import allow_listed, environment_for_agent

RANDOM = "q7Zk29xVb3LmT81s"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GH_BOT_TOKEN", RANDOM),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}/{RANDOM}"),
        ("AWS_ACCESS_KEY_ID", RANDOM),
        ("AWS_SESSION_TOKEN", RANDOM),
        ("OPENAI_API_KEY", RANDOM),
        ("STRIPE_KEY", "abc"),
        ("PGPASSWORD", "postgres"),
        ("db_password", "1234"),
        ("MYSQL_PWD", "hunter2"),
        ("SSHPASS", "hunter2"),
        ("SECRET_KEY_BASE", RANDOM),
        ("GITHUB_TOKEN_2", RANDOM),
        ("API_TOKEN2", RANDOM),
        ("npm_config__authToken", RANDOM),
        ("DOCKER_AUTH_CONFIG", '{"auths": {}}'),
        ("OP_SESSION_work", RANDOM),
        ("CI_JOB_JWT", RANDOM),
        ("DATABASE_URL", "postgres://app:pw@db/app"),
        ("REDIS_URL", f"redis://:{RANDOM}@cache:6379"),
        ("SENTRY_DSN", f"https://{RANDOM}{RANDOM}@o1.example.com/2"),
        ("STORAGE", f"AccountName=a;AccountKey={RANDOM}=="),
        ("JDBC_URL", f"jdbc:mysql://db/app?user=a&password={RANDOM}"),
        ("SLACK_WEBHOOK_URL", f"https://hooks.slack.com/services/T01/B02/{RANDOM}"),
        *((name, RANDOM) for name in ("KEY", "PASS", "AUTH", "AUTHORIZATION", "COOKIE", "CREDS", "DBPASS")),
        ("VAULT_SECRET_ID", RANDOM),
        ("SIGNING_KEY", "12345678901234567890"),
        ("ALERT_WEBHOOK_URL", f"https://chat.example.com/hooks/{RANDOM}"),
        ("BUNDLE_GITHUB__COM", f"me:{RANDOM}"),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"x-api-key={RANDOM}"),
        ("GIT_SSH_COMMAND", "sshpass -p hunter2 ssh"),
        ("INNOCENT", "ghp_" + "A1b2C3d4" * 5),
        ("DEPLOY", f"-----BEGIN PRIVATE KEY-----\n{RANDOM * 4}\n-----END PRIVATE KEY-----"),
    ],
)
def test_a_secret_is_withheld(name, value):
    given = environment_for_agent(Home.find(), {name: value, "TERM": "xterm"})
    assert given.env == {"TERM": "xterm"}
    assert given.withheld == [name]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CURSOR_API_KEY", "crsr_" + RANDOM * 2),
        ("CURSOR_AUTH_TOKEN", RANDOM),
        ("HTTPS_PROXY", f"http://me:{RANDOM}@proxy:3128"),
        ("npm_config_https_proxy", f"http://me:{RANDOM}@proxy:3128"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-abc/agent.1"),
        ("SSH_ASKPASS", "ksshaskpass"),
        ("XAUTHORITY", "/home/me/.Xauthority"),
        ("GIT_AUTHOR_NAME", "A. Person"),
        ("GIT_CONFIG_KEY_0", "core.excludesFile"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "4096"),
        ("PASSWORD_MIN_LENGTH", "12"),
        ("PASSWORD_STORE_DIR", "store"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/key.json"),
        ("AGENT_CLI_CREDENTIAL_STORE", "memory"),
        ("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring"),
        ("KITTY_PUBLIC_KEY", RANDOM),
        ("REQUIRE_AUTH", "true"),
        ("GITHUB_TOKEN", ""),
        ("PWD", "/home/me/sk-Something-with-a-long-name"),
        ("OLDPWD", "/home/me/é"),
        ("DATABASE_URL", "postgres://app@db:5432/app"),
        ("REMOTE", "git@github.com:example/calc.git"),
        ("PATH", "/usr/bin:/opt/token=1234/bin"),
        ("MONKEY", "banana"),
        ("AUTH_REALM", "staff"),
        ("KEY_REPEAT", "fast"),
        ("BUNDLE_BUILD__NOKOGIRI", "--use-system-libraries"),
    ],
)
def test_an_ordinary_variable_is_kept(name, value):
    given = environment_for_agent(Home.find(), {name: value})
    assert given.env == {name: value}
    assert given.withheld == []


@pytest.mark.parametrize(
    "env",
    [
        {"DOCKER_AUTH": RANDOM},
        {"STORAGE": f"AccountName=a;AccountKey={RANDOM}"},
        {"SLACK_WEBHOOK_URL": f"https://hooks.slack.com/services/T01/B02/{RANDOM}"},
    ],
)
def test_what_is_withheld_is_also_redacted(env):
    assert secrets_in(env) == [RANDOM]


def test_a_copy_of_a_secret_under_another_name_is_withheld():
    env = {"DEPLOY_TOKEN": RANDOM, "DEPLOY_ARGUMENTS": f"/usr/bin/deploy {RANDOM}"}
    assert environment_for_agent(Home.find(), env).env == {}


def test_a_password_that_is_a_folder_s_name_too_does_not_cost_the_agent_its_path(tmp_path):
    (tmp_path / "webshop2024").mkdir()
    env = {"DB_PASSWORD": "webshop2024", "PATH": f"{tmp_path}/webshop2024:/usr/bin"}
    assert environment_for_agent(Home.find(), env).withheld == ["DB_PASSWORD"]


def test_pass_env_names_what_is_passed_on(configure):
    configure('pass_env = ["NPM_TOKEN"]')
    assert environment_for_agent(Home.find(), {"NPM_TOKEN": RANDOM, "GH_TOKEN": "other"}).env == {
        "NPM_TOKEN": RANDOM
    }


def test_another_agent_keeps_the_keys_of_model_providers_and_no_others():
    providers = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "b", "CLAUDE_CODE_OAUTH_TOKEN": "c"}
    others = {"CURSOR_API_KEY": "d", "GH_TOKEN": "e", "OPENAI_ADMIN_KEY": "f"}
    assert environment_for_agent(Home.find(), providers | others, cursor=False).env == providers


def test_git_still_reads_its_other_settings_when_one_is_withheld():
    env = {
        "GIT_CONFIG_COUNT": "2",
        "GIT_CONFIG_KEY_0": "http.extraHeader",
        "GIT_CONFIG_VALUE_0": f"X-Pass: {RANDOM}",
        "GIT_CONFIG_KEY_1": "user.name",
        "GIT_CONFIG_VALUE_1": "Someone",
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    given = environment_for_agent(Home.find(), env).env
    listed = subprocess.run(["git", "config", "--list"], env=given, cwd="/", capture_output=True, text=True)
    assert listed.stdout == "user.name=Someone\n"


def test_a_project_s_environment_stays_first_on_the_path_of_an_agent_that_a_program_started(
    repo, monkeypatch
):
    path = f"{repo}/.venv/bin:/usr/bin:/bin"
    monkeypatch.setenv("PATH", path)
    assert allow_listed(Home.find())["PATH"] == path
