from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from samovar.core.api.base import CamelCaseModel, TenantViewSet
from samovar.core.models import Channel, Event
from samovar.core.notifications import channels


class ChannelSerializer(CamelCaseModel):
    address = serializers.CharField(write_only=True, help_text="A chat bot's webhook address, or a mail address.")
    signing_secret = serializers.CharField(
        write_only=True, required=False, allow_blank=True, help_text="Of a bot in Feishu or DingTalk."
    )
    events = serializers.ListField(
        child=serializers.ChoiceField(Event.choices), required=False, help_text="All of them, unless given."
    )
    waiting = serializers.IntegerField(read_only=True, help_text="Events that are yet to be sent.")
    dropped = serializers.IntegerField(read_only=True, help_text="Recent events that were given up.")

    class Meta:
        model = Channel
        read_only_fields = ["service", "host", "failures", "sent_at", "failed_at", "last_error"]
        fields = [
            *("id", "name", "address", "signing_secret", "events", "language", "waiting", "dropped"),
            *read_only_fields,
        ]


class ChannelViewSet(TenantViewSet, viewsets.ModelViewSet):
    """The chat groups and mailboxes that hear of what needs a person."""

    http_method_names = ["get", "post", "patch", "delete", "head", "options"]
    queryset = Channel.objects.counted()
    serializer_class = ChannelSerializer

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = channels.save_channel(serializer.instance, by=self.caller, **serializer.validated_data)

    perform_update = perform_create

    def perform_destroy(self, instance: Any) -> None:
        channels.remove_channel(instance, by=self.caller)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> Response:
        """Send a test message now. If the service does not take it, the answer is 409 and says why."""
        channels.send_test(self.get_object(), by=self.caller)
        return Response(self.get_serializer(self.get_object()).data)
