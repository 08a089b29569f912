"""The client's ``Remote``, answered in this process. REST, the console and a local command all go through it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memory_search.api.serializers import SessionSerializer, TranscriptSerializer
from memory_search.archive import access, sharing
from memory_search.archive.store import Sharing
from memory_search.archive.transcripts import read_window
from memory_search.indexing import files, sync
from memory_search.search.query import Question, search
from memory_search.search.status import status
from memory_search.tasks import wake_indexer
from samovar.core.identity import Caller


@dataclass(frozen=True)
class LocalRemote:
    caller: Caller

    def search(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return search(Question(**args), by=self.caller)

    def status(self) -> dict[str, Any]:
        return status(by=self.caller)

    def reindex(self) -> dict[str, Any]:
        sync.reindex(by=self.caller)
        wake_indexer()
        return self.status()

    def set_db_path(self, args: Mapping[str, Any]) -> dict[str, Any]:
        files.move_index(args["path"], by=self.caller)
        return self.status()

    def sessions(self, args: Mapping[str, Any]) -> list[dict[str, Any]]:
        sessions = access.listed_for(self.caller, args.get("tool", ""), args.get("project", ""))
        return list(SessionSerializer(sessions.order_by("-last_time")[: args["limit"]], many=True).data)

    def transcript(self, reference: str, window: Mapping[str, int]) -> dict[str, Any]:
        session = access.find_session(reference, access.listed_for(self.caller))
        return TranscriptSerializer({"session": session, **vars(read_window(session, **window))}).data

    def share(self, reference: str, audiences: list[str], repository: str) -> dict[str, Any]:
        session = access.find_session(reference, sharing.manageable_by(self.caller))
        sharing.share(session, Sharing.of(audiences), by=self.caller, repository=repository)
        return SessionSerializer(session).data

    def remove(self, reference: str) -> None:
        sharing.remove_session(access.find_session(reference, sharing.manageable_by(self.caller)), by=self.caller)
