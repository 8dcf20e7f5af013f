import pytest


@pytest.fixture
def run(repo, agent, client):
    """Play some steps as a new session called Go, and give that session."""

    def play(*steps, **options):
        agent.play(list(steps))
        result = client.run("Go", **options)
        assert result.status == "completed", result.error
        return client.session(result.id)

    return play


@pytest.fixture
def again(agent):
    """Play some steps as a session's next run, and give its result."""

    def play(session, *steps):
        agent.play(list(steps))
        return session.send("More").wait()

    return play
