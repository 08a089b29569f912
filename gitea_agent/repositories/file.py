"""Keeping a repository's row in step with its ``.gitea/samovar.toml``."""

import msgspec

from gitea_agent.forge.repository import Forge
from gitea_agent.repositories import schedules
from gitea_agent.repository_file import PATH, RepositoryFile


def refresh(forge: Forge) -> None:
    content = forge.file(PATH, forge.repo.default_branch)
    forge.repository.file = msgspec.to_builtins(msgspec.toml.decode(content, type=RepositoryFile))
    forge.repository.save(update_fields=["file"])
    schedules.sync(forge.repository)
