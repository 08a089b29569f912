import pytest

from gitea_agent.tests import offline
from tests.support.bot import Bot
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def shared_bot(installing, gitea):
    """One running bot for most tests. Each makes a repository or an issue of its own."""
    model = ScriptedModel()
    quick = {"SAMOVAR_RETRY_SECONDS": "0", "SAMOVAR_RECEIPT_SECONDS": "1", "SAMOVAR_CHECK_SECONDS": "20"}
    quick["SAMOVAR_REVIEW_SETTLE_SECONDS"] = "0"
    with installing(**quick, SAMOVAR_POLL_SECONDS="3600", SAMOVAR_ATTACHMENT_MB="1") as samovar:
        running = Bot(samovar, gitea, model)
        # So that both ways are tested: the bots of `own_bot` have their tools over MCP.
        samovar.run("model", "set", "--tools", "functions")
        samovar.start()
        yield running
    model.close()


@pytest.fixture(scope="module")
def bot(shared_bot):
    """Its model has forgotten what other files did, so a cue need only be unique in its own file."""
    shared_bot.model.requests.clear()
    shared_bot.model.scripts.clear()
    return shared_bot


@pytest.fixture
def own_bot(samovar, gitea, model):
    """A bot whose server is not started, for a test that sets it up differently or kills it."""
    samovar.env |= {"SAMOVAR_RETRY_SECONDS": "0"}
    return Bot(samovar, gitea, model)


@pytest.fixture
def proxy(gitea):
    relay = Proxy(gitea.url)
    yield relay
    relay.close()


@pytest.fixture
def repository(tenant):
    """The repository of the fixtures, connected without a Gitea."""
    return offline.repository(tenant)


@pytest.fixture
def hook(client, repository):
    return offline.Webhook(client, repository.instance)
