import pytest

from capabilities.limits import rate
from capabilities.tests.scripted import ScriptedUpstream
from capabilities.upstreams.sessions import link
from memory_search.indexing import files
from samovar.core.models import User
from tests.console.world import World


@pytest.fixture
def server():
    scripted = ScriptedUpstream()
    yield scripted
    link.end()
    scripted.close()


@pytest.fixture
def furnish(db, server, settings, tmp_path):
    """``furnish("other", mark="zebra")`` is a tenant with rows of every kind."""
    settings.HOME = tmp_path / "home"
    settings.CODEX_HOME = settings.HOME / "codex"
    settings.HOME.mkdir()
    settings.MCP_ENABLED = True
    rate.forget()
    yield lambda slug="default", **options: World(slug, server, tmp_path, **options)
    files.close_idle()


@pytest.fixture
def world(furnish):
    return furnish()


@pytest.fixture
def root(tenant):
    return User.objects.create_superuser("admin")


@pytest.fixture
def as_root(client, root):
    client.force_login(root)
    return client


@pytest.fixture
def as_admin(client, world):
    client.force_login(world.admin)
    return client
