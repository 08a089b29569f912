from typing import Any

from rest_framework import serializers as s

from memory_search.archive.store import Sharing
from memory_search.archive.transcripts import MOST_EVENTS, resume_command
from memory_search.client.protocol import AUDIENCES, LONGEST_QUERY
from memory_search.events import LAST_SEQ, ROLES, SURFACE_FILTERS
from memory_search.models import Session, Source, ToolName, Widening
from samovar.core.api.base import CamelCase, CamelCaseModel

_DATE = "A day, an ISO 8601 time, or a while ago such as 7d. UTC unless it says otherwise."


def _text(**options: Any) -> s.CharField:
    return s.CharField(allow_blank=True, **options)


def _filter(help_text: str) -> s.CharField:
    return _text(required=False, max_length=4096, help_text=help_text)


class QuestionSerializer(s.Serializer):
    query = _text(trim_whitespace=False, help_text=f"Text, never syntax. At most {LONGEST_QUERY:,} characters.")
    mode = s.ChoiceField(["literal", "ranked"], required=False)
    limit = s.IntegerField(required=False, min_value=1, help_text="100, or 30 when ranked. More than 200 gives 200.")
    tool = s.ChoiceField(ToolName.values, required=False)
    project = _filter("A repository as owner/name, or a working folder by its path or last name.")
    role = s.ChoiceField(ROLES, required=False)
    session = _filter("A session's id, or the start of it.")
    since = _filter(_DATE)
    until = _filter(_DATE)
    surface = s.ChoiceField(SURFACE_FILTERS, required=False)


class SearchHitSerializer(CamelCase):
    session_id = _text()
    session_title = _text()
    seq = s.IntegerField()
    type = _text()
    role = s.ChoiceField(ROLES)
    time = s.IntegerField(help_text="Milliseconds since 1970.")
    anchor_key = _text(allow_null=True)
    text = _text()
    snippet = _text()
    spans = s.ListField(child=s.ListField(child=s.IntegerField()), help_text="[start, end) in code points of text.")
    match_count = s.IntegerField()
    text_truncated = s.BooleanField(help_text="Only the head and tail of the event are indexed.")
    score = s.FloatField(allow_null=True, help_text="Its session's, in ranked mode.")
    tool = s.ChoiceField(ToolName.values)
    project = _text()
    cwd = _text()
    url = _text(help_text="The issue or pull request, for the bot's sessions.")
    pull_request_url = _text()
    transcript_url = _text()


class SearchResultSerializer(CamelCase):
    ok = s.BooleanField()
    hits = SearchHitSerializer(many=True)
    truncated = s.BooleanField(help_text="More may match.")
    catching_up = s.BooleanField(help_text="This host's index is behind the archive.")
    coverage_since = s.IntegerField(allow_null=True, help_text="Older events have left the index, for its budget.")
    hint = _text()


class LogProblemSerializer(CamelCase):
    kind = _text(help_text="corrupt, unreadable, torn or unfollowed")
    session_id = _text()
    path = _text()
    message = _text()


class FollowedSourceSerializer(CamelCase):
    id = s.IntegerField()
    path = _text()
    host = _text()
    sessions = s.IntegerField()
    shared_with = s.ListField(child=s.ChoiceField(AUDIENCES))
    followed = s.BooleanField()


class IndexStatusSerializer(CamelCase):
    ok = s.BooleanField()
    ready = s.BooleanField()
    complete = s.BooleanField(help_text="Every record of every log is read and indexed.")
    building = s.BooleanField()
    catching_up = s.BooleanField()
    degraded = s.BooleanField()
    indexed_sessions = s.IntegerField()
    indexed_docs = s.IntegerField()
    sessions_behind = s.IntegerField()
    archived_sessions = s.IntegerField()
    archived_events = s.IntegerField()
    pending_files = s.IntegerField()
    pending_bytes = s.IntegerField()
    corrupt_records = s.IntegerField()
    unreadable_files = s.IntegerField()
    torn_files = s.IntegerField()
    storage_bytes = s.IntegerField()
    storage_limit_bytes = s.IntegerField(allow_null=True)
    pruned_docs = s.IntegerField()
    truncated_docs = s.IntegerField()
    coverage_since = s.IntegerField(allow_null=True)
    problems = LogProblemSerializer(many=True)
    sources = FollowedSourceSerializer(many=True)
    host = _text()
    db_path = _text(allow_null=True)
    default_db_path = _text(allow_null=True)


class DbPathSerializer(s.Serializer):
    path = _text(max_length=4096, help_text="A new file, or a folder. Empty for the default.")


class SessionSerializer(CamelCaseModel):
    id = _text(source="native_id")
    title = _text(source="__str__")
    project = _text(source="project.name", default="")
    owner = _text(source="owner.username", default="")
    shared_with = s.SerializerMethodField()
    resume_command = s.SerializerMethodField()

    class Meta:
        model = Session
        fields = [
            *("id", "tool", "title", "project", "owner", "shared_with", "cwd", "branch", "parent", "url", "labels"),
            *("event_count", "first_time", "last_time", "resume_command"),
        ]

    def get_shared_with(self, session: Session) -> list[str]:
        return Sharing.on(session).audiences

    def get_resume_command(self, session: Session) -> str:
        return resume_command(session)


class SessionFilterSerializer(s.Serializer):
    tool = s.ChoiceField(ToolName.values, required=False)
    project = _filter("A repository as owner/name, or a working folder by its path or last name.")


class WindowSerializer(s.Serializer):
    seq = s.IntegerField(default=0, min_value=0, max_value=LAST_SEQ, help_text="A hit's seq.")
    before = s.IntegerField(default=5, min_value=0, max_value=MOST_EVENTS)
    after = s.IntegerField(default=20, min_value=0, max_value=MOST_EVENTS)


class SessionEventSerializer(CamelCase):
    seq = s.IntegerField()
    type = _text()
    role = s.ChoiceField(ROLES)
    time = s.IntegerField()
    anchor_key = _text(allow_null=True)
    surface = _text()
    text = _text()
    text_truncated = s.BooleanField(source="clipped")


class TranscriptSerializer(CamelCase):
    session = SessionSerializer()
    events = SessionEventSerializer(many=True)
    earlier = s.IntegerField(allow_null=True, help_text="The seq just before these events.")
    later = s.IntegerField(allow_null=True, help_text="The seq just after them.")


class ShareSerializer(CamelCase):
    shared_with = s.ListField(child=s.ChoiceField(AUDIENCES), max_length=3, help_text="Empty withdraws every share.")
    repository = _text(default="", max_length=512, help_text="owner/name, if not the one that it was found to be of.")


class SharingField(s.ListField):
    child = s.ChoiceField(AUDIENCES)

    def get_attribute(self, source: Source) -> list[str]:
        return Sharing.on(source).audiences

    def run_validation(self, *args: Any, **kwargs: Any) -> Sharing:
        return Sharing.of(super().run_validation(*args, **kwargs))


class SourceSerializer(CamelCaseModel):
    shared_with = SharingField(source="sharing", required=False, help_text="Besides the admins. At first, nobody.")
    path = s.CharField(max_length=4096)
    keep_shadowed = s.BooleanField(required=False)

    class Meta:
        model = Source
        fields = ["id", "path", "host", "keep_shadowed", "shared_with"]
        read_only_fields = ["host"]
        validators: list[Any] = []


class WideningSerializer(CamelCaseModel):
    project = s.CharField(max_length=512, help_text="The repository whose agents recall more, as owner/name.")
    reaches = s.CharField(max_length=512, allow_null=True, help_text="Another, or null for all shared with the tenant.")

    class Meta:
        model = Widening
        fields = ["id", "project", "reaches"]
        validators: list[Any] = []
