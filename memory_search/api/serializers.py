from typing import Any

from rest_framework import serializers as s

from memory_search.archive.store import Sharing
from memory_search.client.protocol import LONGEST_QUERY, MOST_EVENTS
from memory_search.events import AUDIENCES, LAST_SEQ, ROLES, SURFACE_FILTERS
from memory_search.models import Source, ToolName, Widening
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


class DbPathSerializer(s.Serializer):
    path = _text(max_length=4096, help_text="A new file, or a folder. Empty for the default.")


class SessionFilterSerializer(s.Serializer):
    tool = s.ChoiceField(ToolName.values, required=False)
    project = _filter("A repository as owner/name, or a working folder by its path or last name.")


class WindowSerializer(s.Serializer):
    seq = s.IntegerField(default=0, min_value=0, max_value=LAST_SEQ, help_text="A hit's seq.")
    before = s.IntegerField(default=5, min_value=0, max_value=MOST_EVENTS)
    after = s.IntegerField(default=20, min_value=0, max_value=MOST_EVENTS)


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
