"""For tests without a server: the fixtures, rows to start from, and a sender of signed webhooks."""

import hashlib
import hmac
import itertools
import json
from datetime import UTC, datetime
from pathlib import Path

from django.utils import timezone

from gitea_agent.forge.objects import Repo, User
from gitea_agent.models import Instance, TriggerKind
from gitea_agent.queue.entry import conversation_for, enqueue
from gitea_agent.repositories.connect import adopt
from gitea_agent.triggers import Subject, Trigger

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures" / "gitea-workflow"
SECRET = "test-webhook-secret"
TOKEN = "0123456789abcdef0123456789abcdef01234567"
_numbers = itertools.count(1000)


def fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text("utf-8"))


def captured(name):
    """The event type and the payload of a real delivery."""
    capture = fixture(f"captured/{name}")
    return capture["headers"]["X-Gitea-Event-Type"], json.loads(capture["raw_body"])


def repository(tenant, name="widget", gitea_id=1):
    bot = {"token": TOKEN, "bot_id": 4, "bot_login": "ccweb-bot", "hook_secret": SECRET}
    instance, _ = Instance.objects.get_or_create(tenant=tenant, url="http://gitea.invalid", defaults=bot)
    repo = Repo("acme", name, gitea_id, html_url=f"http://gitea.invalid/acme/{name}")
    return adopt(instance, repo, datetime(2020, 1, 1, tzinfo=UTC))


def task(repository, number=1, **fields):
    subject = Subject(number, False, "Totals", "", "bob", [])
    trigger = Trigger(
        f"comment:{next(_numbers)}", TriggerKind.COMMENT, subject, User("bob", 2), timezone.now(), "fix it"
    )
    return enqueue(conversation_for(repository, number), trigger, **fields)


class Webhook:
    def __init__(self, client, instance):
        self.client, self.path = client, instance.hook_path

    def post(self, body, headers, *, secret=SECRET, content_type="application/json"):
        signed = {"X-Gitea-Signature": hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()} if secret else {}
        return self.client.post(self.path, body, content_type=content_type, headers={**signed, **headers})

    def send(self, event, payload, **options):
        headers = {"X-Gitea-Event-Type": event, "X-Gitea-Delivery": f"delivery-{next(_numbers)}"}
        return self.post(json.dumps(payload).encode(), headers, **options)

    def send_fixture(self, case, **options):
        return self.post(json.dumps(case["payload"]).encode(), case["headers"], **options)

    def replay(self, name):
        """A capture, byte for byte, under the signature that Gitea gave it."""
        capture = fixture(f"captured/{name}")
        headers = {name: value for name, value in capture["headers"].items() if name.startswith("X-")}
        content_type = capture["headers"]["Content-Type"]
        return self.post(capture["raw_body"].encode(), headers, secret=None, content_type=content_type)

    def comment(self, body, *, number=1, action="created", comment_id=None, at=None, **more):
        """A comment by the repository's owner."""
        event, payload = captured("issue-comment-mention")
        now = (at or timezone.now()).isoformat()
        payload["comment"] |= {"id": comment_id or next(_numbers), "body": body, "created_at": now, "updated_at": now}
        payload["issue"]["number"] = number
        return self.send(event, {**payload, "action": action, **more}).json()
