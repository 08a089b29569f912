import pytest

from tests.support.bot import Bot


@pytest.fixture
def own_bot(samovar, gitea, model):
    return Bot(samovar, gitea, model)
