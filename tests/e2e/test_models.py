import json
import os

import pytest

from tests.support import cli, cli_json, found_under, is_alive, until
from tests.wrappers import wrap_agent


def ids(*args, **options):
    return [model["id"] for model in cli_json("models", *args, **options)]


def listings(agent):
    return [call for call in agent.calls() if "models" in call.argv]


def kept(home):
    return list((home / "outrider/models").glob("*.json"))


def age(home):
    (path,) = kept(home)
    listing = json.loads(path.read_text())
    path.write_text(json.dumps(listing | {"fetched": listing["fetched"] - 25 * 3600}))


def test_both_lists_are_shown_by_family_with_their_marks(agent, service, home):
    lines = [" ".join(line.split()) for line in cli("models").stdout.splitlines()]
    assert "Auto auto Auto default, current" in lines
    assert "composer-2.5-fast Composer 2.5 Fast" in lines
    assert "Claude Fable 5 claude-fable-5-thinking-high Claude Fable 5 1M Thinking no ZDR" in lines
    assert "Composer 2.5 composer-2.5 Composer 2.5 also composer; fast=false|true" in lines
    assert ids("OPUS", "--runtime", "cloud") == ["claude-opus-4-8"]
    assert len(listings(agent)) == 1
    assert len(service.requests("models")) == 1
    assert not found_under(home, service.key)


def test_one_source_is_enough(agent, service, client):
    service.fault("models", status=502, body="<html>")
    listing = client.models()
    assert "gpt-5.2" in [model.id for model in listing.models]
    assert "502" in listing.notes[0]


def test_listing_reads_the_users_settings_and_cannot_change_them(agent, home):
    settings = home / ".cursor/cli-config.json"
    settings.parent.mkdir()
    settings.write_text(text := '{"model": {"modelId": "gpt-5.2"}}')
    wrap_agent(agent, 'echo "{}" > "${CURSOR_CONFIG_DIR:-$HOME/.cursor}/touched"')
    assert [model["id"] for model in cli_json("models") if model["current"]] == ["gpt-5.2"]
    assert os.listdir(settings.parent) == [settings.name]
    assert settings.read_text() == text


def test_a_sign_in_that_works_only_from_the_users_folder(agent):
    agent.configure(own_config_only=True)
    assert "auto" in ids()


def test_an_old_list_is_shown_at_once_and_replaced_afterwards(agent, home):
    before = ids()
    agent.configure(models=["newer"])
    assert ids() == before
    age(home)
    done = cli("models")
    assert "1d 1h old" in done.stderr
    assert before[-1] in done.stdout
    until(lambda: ids() == ["newer"])
    agent.configure(models=["newest"])
    assert ids("--refresh") == ["newest"]
    kept(home)[0].write_text("{")
    assert ids() == ["newest"]


def test_each_account_has_its_own_list(agent):
    ids()
    agent.configure(models=["keyed"])
    assert ids("--runtime", "cli", env=os.environ | {"CURSOR_API_KEY": "key_of_another"}) == ["keyed"]
    assert "auto" in ids()
    wrap_agent(agent, """[ "$1" = status ] && echo '{"userInfo": {"email": "b@example.com"}}' && exit""")
    assert ids() == ["keyed"]


def test_failures_name_their_cause(agent):
    agent.configure(models=[])
    assert "no models" in cli("models", code=1).stderr
    agent.configure(expired=True)
    assert "expired" in cli("models", code=1).stderr
    assert "login --key" in cli("models", "--runtime", "cloud", code=1).stderr


@pytest.mark.usefixtures("no_sandbox")
def test_a_pinned_model_that_is_not_listed_warns_and_runs(repo, agent, home):
    assert cli_json("run", "Go", "--model", "gpt-5.3")["notes"] == []
    until(lambda: kept(home))
    result = cli_json("run", "Go", "--model", "gpt-5.3")
    assert result["status"] == "completed"
    assert "Did you mean 'gpt-5.2'" in result["notes"][0]
    assert cli_json("run", "Go", "--model", "gpt-5.2")["notes"] == []
    assert len(listings(agent)) == 1


@pytest.mark.usefixtures("no_sandbox")
def test_a_pinned_model_never_waits_for_the_list(repo, agent, tmp_path):
    pid = tmp_path / "pid"
    wrap_agent(agent, f'[ "$1" = models ] && echo $$ > "{pid}" && exec sleep 100')
    assert cli_json("run", "Go", "--model", "gpt-5.2")["status"] == "completed"
    listing = int(until(lambda: pid.exists() and pid.read_text()))
    assert is_alive(listing)
    cli("daemon", "stop")
    until(lambda: not is_alive(listing), 5)


def test_checking_an_agent_warns_of_an_unlisted_model(repo, agent):
    ids()
    cli("agents", "new", "a", "--description", "A", "--model", "gone-1")
    assert "not in this account's list" in cli("agents", "check").stdout
