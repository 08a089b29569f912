from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from gitea_agent.effects.own_issues import LONGEST_TITLE
from gitea_agent.intake import asks
from gitea_agent.repositories.settings import find_repository
from gitea_agent.triggers import LONGEST_TEXT
from samovar.core import scopes
from samovar.core.api.base import CallerMixin, CamelCase, validated


class AskSerializer(CamelCase):
    repository = serializers.CharField(max_length=255, help_text="OWNER/NAME, or its id.")
    text = serializers.CharField(max_length=LONGEST_TEXT)
    title = serializers.CharField(max_length=LONGEST_TITLE, default="", allow_blank=True)
    idempotency_key = serializers.CharField(
        max_length=asks.LONGEST_KEY, default="", help_text="Or the Idempotency-Key header. A repeat does nothing more."
    )


class AskedSerializer(CamelCase):
    ok = serializers.BooleanField(default=True)
    idempotency_key = serializers.CharField(source="key")
    task_id = serializers.IntegerField(allow_null=True, help_text="Null until Gitea has opened the issue.")
    number = serializers.IntegerField(source="task.number", allow_null=True)
    url = serializers.CharField(source="task.url", allow_null=True)


class AskView(CallerMixin, APIView):
    write_scope = scopes.ASK

    @extend_schema(request=AskSerializer, responses={200: AskedSerializer, 202: AskedSerializer})
    def post(self, request: Request) -> Response:
        """Open an issue, and start a task on it. With 202 the request is stored, and waits for Gitea."""
        given = validated(AskSerializer, request.data)
        key = given["idempotency_key"] or request.headers.get("Idempotency-Key", "")
        repository = find_repository(given["repository"], by=self.caller)
        asked = asks.ask(repository, given["text"], by=self.caller, title=given["title"], key=key)
        return Response(AskedSerializer(asked).data, status=200 if asked.task_id else 202)
