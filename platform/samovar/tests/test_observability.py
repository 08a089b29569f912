import json
import logging
import re
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from django.db import OperationalError
from django.utils import timezone

from samovar.core import gauges
from samovar.core.lib.formatters import JsonFormatter, TextFormatter
from samovar.core.models import Worker
from samovar.logs import log_context

ROOT = Path(__file__).parents[3]
TOKEN = "smv_" + "a1" * 21 + "b"


def record(message, error=None):
    return logging.LogRecord("samovar.test", logging.ERROR, "", 0, message, None, error and (type(error), error, None))


def test_a_json_line_has_its_ids_and_no_secret():
    with log_context(requestId="r-1"), log_context(taskId=7):
        line = JsonFormatter().format(record(f'sent "{TOKEN}"\nto redis://:hunter22@cache/0', ValueError(TOKEN)))
    fields = json.loads(line)
    assert "\n" not in line
    assert fields["message"] == 'sent "[masked]"\nto redis://:[masked]@cache/0'
    assert (fields["requestId"], fields["taskId"], fields["exception"]) == ("r-1", 7, "ValueError: [masked]")
    assert "taskId" not in JsonFormatter().format(record("afterwards"))


def test_text_from_outside_cannot_pass_for_a_log_entry():
    first, *rest = TextFormatter().format(record("title\r\n2030-01-01 ERROR forged")).splitlines()
    assert "title" in first and rest and all(line.startswith(" ") for line in rest)


def test_an_outage_is_logged_in_one_line():
    line = JsonFormatter().format(record("a sweep failed", OperationalError("connection refused\n\tIs it running?")))
    assert json.loads(line)["exception"] == "OperationalError: connection refused"


@pytest.mark.django_db
@pytest.mark.parametrize(("given", "kept"), [("from-the-proxy-1", True), ("two words", False), ("x" * 65, False)])
def test_a_proxys_request_id_is_kept_if_it_is_plain(client, given, kept):
    answer = client.get("/healthz", headers={"X-Request-ID": given})["X-Request-ID"]
    assert answer == given if kept else re.fullmatch("[0-9a-f]{32}", answer)


def test_metrics_are_for_their_own_token_and_the_operator(api, client, settings):
    def status(secret):
        return client.get("/metrics", headers={"Authorization": f"Bearer {secret}"}).status_code

    assert [client.get("/metrics").status_code, status("")] == [401, 401]
    settings.METRICS_TOKEN = "the-scrapers-token"
    secrets = [settings.METRICS_TOKEN, api("operator").secret, api("admin").secret, "the-scrapers-tokem"]
    assert list(map(status, secrets)) == [200, 200, 403, 401]
    assert client.get("/api/v1/audit/", headers={"Authorization": "Bearer the-scrapers-token"}).status_code == 401


def test_a_silent_worker_is_not_counted(api):
    Worker.objects.create(host="here", queue="jobs", seen_at=timezone.now())
    Worker.objects.create(host="gone", queue="turns", seen_at=timezone.now() - timedelta(minutes=1))
    client = api("operator")
    lines = client.get("/metrics").text.splitlines()
    assert {'samovar_workers{queue="jobs"} 1.0', 'samovar_workers{queue="turns"} 0.0'} <= set(lines)
    assert [client.get(path).status_code for path in ("/healthz", "/healthz?role=web")] == [503, 200]


def test_the_docs_list_every_metric_and_each_alert_has_its_metrics_and_its_runbook_entry():
    figures = {figure.name for figure in gauges.all_metrics()}
    assert set(re.findall(r"^\| `(samovar_\w+)`", (ROOT / "docs/how-to/monitoring.md").read_text(), re.M)) == figures
    runbook = (ROOT / "docs/how-to/runbook.md").read_text()
    [group] = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    for rule in group["rules"]:
        assert set(re.findall(r"samovar_\w+", rule["expr"])) <= figures
        assert f"`{rule['alert']}`" in runbook
