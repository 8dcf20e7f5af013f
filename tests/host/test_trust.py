import pytest

from outrider.core.errors import Untrusted
from outrider.host import trust
from outrider.host.paths import Home


@pytest.mark.parametrize(
    "name", ["opencode.jsonc", ".opencode/plugins/a.js", ".mcp.json", ".gemini/settings.json"]
)
def test_another_agents_files_need_trust_only_for_another_agent(tmp_path, name):
    home = Home.find()
    repo = str(tmp_path / "[repo]")
    path = tmp_path / "[repo]" / name
    path.parent.mkdir(parents=True)
    path.write_text('{"mcpServers": {"a": {"command": "true"}}}')
    trust.require(home, repo, repo)
    with pytest.raises(Untrusted, match=name):
        trust.require(home, repo, repo, any_agent=True)
    assert trust.confirm(home, repo, repo) == [name]
    trust.require(home, repo, repo, any_agent=True)
    trust.revoke(home, repo)
    assert trust.unconfirmed(home, repo, repo, any_agent=True) == [name]
