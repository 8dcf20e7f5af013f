import pytest

from outrider.core.errors import SettingsError
from outrider.host.paths import Home
from outrider.host.settings import default_options, user_settings


@pytest.fixture
def options(configure, tmp_path):
    def read(user="", project=""):
        configure(user)
        (tmp_path / ".outrider").mkdir(exist_ok=True)
        (tmp_path / ".outrider/config.toml").write_bytes(
            project if isinstance(project, bytes) else project.encode()
        )
        return default_options(user_settings(Home.find()), str(tmp_path))

    return read


def test_the_project_comes_before_the_user_and_the_user_before_the_default(options):
    found = options('model = "a"\nmax_wall_s = 5', 'model = "b"')
    assert found.model == "b"
    assert found.max_wall_s == 5
    assert found.inactivity_timeout_s == 600
    assert found.runtime == "cli"


def test_a_project_can_narrow_but_not_widen(options):
    found = options('mode = "plan"\ntools = ["read", "grep"]', 'mode = "agent"\ntools = ["read", "shell"]')
    assert found.mode == "plan"
    assert found.tools == ["read"]
    assert options("", 'mode = "plan"').mode == "plan"


def test_a_file_is_the_same_however_it_was_saved(options):
    assert options("", '\ufeff\r\nMode = "Plan"\r\n\r\nmax-wall-s = 3\r\n') == options(
        "", 'mode = "plan"\nmax_wall_s = 3'
    )


@pytest.mark.parametrize(
    ("project", "words"),
    [
        ('modle = "a"', "Did you mean 'model'"),
        ("model = a", "not valid TOML.*line 1"),
        ('max_wall_s = "soon"', "'max_wall_s' has a wrong value"),
        ("max_wall_s = -1", "'max_wall_s' has a wrong value"),
        ('runtime = "cloud"', "cannot set 'runtime'"),
        ('cursor_agent = "./agent"', "cannot set 'cursor_agent'"),
        ('model = "a"'.encode("utf-16"), "not UTF-8"),
        pytest.param("max_wall_s = " + "9" * 5000, "not valid TOML", id="long number"),
        pytest.param("a." * 100_000 + "a = 1", "32 dotted parts.*line 1", id="long key"),
        pytest.param("#" * 2**21, "larger than 1 MiB", id="huge"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(options, project, words):
    with pytest.raises(SettingsError, match=rf"config\.toml.*{words}"):
        options("", project)
