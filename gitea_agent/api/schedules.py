from rest_framework import serializers

from samovar.core.api.base import CamelCase


class ScheduleSerializer(CamelCase):
    name = serializers.CharField()
    cron = serializers.CharField()
    timezone = serializers.CharField()
    request = serializers.CharField()
    next_run_at = serializers.DateTimeField(allow_null=True)
    owner = serializers.CharField(allow_null=True, help_text="The login on whose rights it runs.")
    state = serializers.CharField(help_text="pending, active, blocked, paused or disabled")
    error_code = serializers.CharField(allow_null=True)
    message = serializers.CharField()
    hint = serializers.CharField()
    issue_url = serializers.CharField(allow_null=True)
    last_task_id = serializers.IntegerField(allow_null=True)
