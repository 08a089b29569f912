"""Channels through each door, and what reaches them."""

import io
import re
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone

from gitea_agent.effects import records
from gitea_agent.intake.admission import judge
from gitea_agent.messages.failures import Failure, sentences
from gitea_agent.models import Delivery, Effect
from gitea_agent.queue.transitions import fail
from gitea_agent.states import State
from samovar.core.management.base import operator_in
from samovar.core.models import AuditEvent, Channel, Event, Notification, Worker
from samovar.core.notifications import delivery, watch
from samovar.core.notifications.channels import save_channel
from samovar.core.notifications.events import notify
from tests.support.chat import ChatServer, MailServer

REST = "/api/v1/notification-channels/"
LOUD = 'Hi @all <!channel> <at user_id="all"></at> [x](http://127.0.0.1/) & so\r\nBcc: eve@example.com'


@pytest.fixture
def chat():
    with ChatServer() as server:
        yield server


def send_round(*, later=True):
    """What a worker does every few seconds. ``later`` is after every pause."""
    if later:
        Channel.objects.update(next_at=F("next_at") - delivery.LONGEST_PAUSE)
    for channel in delivery.due():
        delivery.deliver(channel.pk)


def command(*arguments):
    out = io.StringIO()
    call_command("notify", *arguments, stdout=out, stderr=out)
    return out.getvalue()


def test_each_event_is_told_once_to_its_own_tenant_with_a_link_and_no_code(world, as_admin, chat):
    save_channel(None, by=world.by, name="all", address=chat.address("feishu"))
    save_channel(None, by=world.by, name="zh", address=chat.address("wecom"), events=["budget"], language="zh-hans")
    save_channel(None, by=operator_in("other", create=True), name="all", address=chat.address("slack"))

    def told():
        send_round()
        [text] = chat.texts.pop("feishu")
        pages = re.findall(r"http://[^/]+(/admin/t/default/\S*)", text)
        assert pages and all(as_admin.get(page).status_code == 200 for page in pages)
        return text

    task = world.tasks[State.RUNNING]
    for _ in range(2):
        records.conclude(records.intend(task, Effect.Kind.PUSH), Effect.State.HELD)
    assert f"A change is held\nacme/shop#{task.number} Checkout test is flaky\n" in told()

    fail(task, Failure("budget_task_time", shown="def secret(): pass"))
    assert "A budget is spent" in (text := told()) and "secret" not in text

    trigger = world.trigger("In doubt")
    for _ in range(2):
        judge(world.delivery("pending"), world.repository, trigger, Delivery.Reason.RIGHTS_UNKNOWN)
    assert "] A request is held\nacme/shop#12 · bob\n" in told()

    world.repository.daily_tasks = 1
    world.repository.save()
    for _ in range(2):
        judge(world.delivery("pending"), world.repository, world.trigger("Too many"), None)
    assert "] A budget is spent" in (text := told()) and "The repository's budget for today is spent." in text
    assert len(chat.texts["wecom"]) == 2 and sentences("budget_repository_daily", "zh", "")[0] in chat.texts["wecom"][1]

    world.grow()
    assert "3 events\nA tool call needs an approval\nci1.deploy · command line\nhttp" in (text := told())
    assert text.count("A task failed or is blocked") == 2 and "Too Many Requests" not in text

    with transaction.atomic():
        notify(Event.FAILURE, world.tenant.pk, "undone", "It never happened")
        transaction.set_rollback(True)
    send_round()
    assert set(chat.texts) == {"wecom"}


@pytest.mark.parametrize("service", ChatServer.PATHS)
def test_a_message_pings_nobody_outlasts_an_outage_and_folds_a_burst(operator, chat, service, caplog):
    chat.secret = "SECabc" if service in ("feishu", "dingtalk") else ""
    channel = save_channel(None, by=operator, name="team", address=chat.address(service), signing_secret=chat.secret)
    notify(Event.FAILURE, operator.tenant_id, 1, LOUD)
    echo = f"bad {chat.address(service)} or {chat.TOKEN}"
    faults = [(503, echo), (307, ""), (200, "<html>"), (200, {"code": 9, "msg": echo, "errcode": 9, "errmsg": echo})]
    for chat.fault in faults:
        send_round()
        send_round(later=False)
        channel = Channel.objects.counted().get()
        assert channel.waiting == 1 and chat.TOKEN not in channel.last_error + caplog.text
    assert chat.requests == channel.failures == len(faults)

    chat.fault = None
    Channel.objects.update(held_until=timezone.now() + delivery.LEASE)  # by a worker that then dies
    send_round()
    assert not chat.texts
    Channel.objects.update(held_until=timezone.now())
    send_round()
    [text] = chat.texts[service]
    assert not set(text) & set("@<>\r") and text.count("://") == 1 and len(text.splitlines()) == 3

    for number in range(1, 41):
        notify(Event.FAILURE, operator.tenant_id, number, "很长的标题" * 100)
    send_round(later=False)
    assert len(chat.texts[service]) == 1
    send_round()
    send_round()
    [_, burst] = chat.texts[service]
    assert "39 events" in burst and "A task failed or is blocked × 37" in burst

    notify(Event.FAILURE, operator.tenant_id, "old", "Too late")
    Notification.objects.update(created_at=timezone.now() - delivery.KEEP)
    send_round()
    channel = Channel.objects.get()
    assert (len(chat.texts[service]), channel.waiting, channel.dropped) == (2, 0, 1)
    delivery.prune()
    assert not Notification.objects.exists()


def test_an_admin_keeps_to_the_operators_hosts_and_never_sees_the_address_again(api, chat, settings):
    admin, given = api("admin"), {"name": "team", "address": chat.address("dingtalk")}
    assert admin.post(REST, given).json()["errorCode"] == "host_not_allowed"
    settings.UPSTREAM_ALLOWED_HOSTS = [chat.host]
    for wrong in ("dbus://", f"http://{chat.host}/{chat.TOKEN}", "a@example.com\nBcc: b@example.com"):
        refusal = admin.post(REST, given | {"address": wrong})
        assert refusal.json()["errorCode"] == "invalid_address" and chat.TOKEN not in refusal.text
    added = admin.post(REST, given)
    assert admin.post(REST, given | {"name": "twin"}).json()["errorCode"] == "address_taken"

    own, chat.secret = f"{REST}{added.json()['id']}/", "SECabc"
    unsigned = admin.post(f"{own}test/")
    assert unsigned.status_code == 409 and "310000 sign not match" in admin.get(own).json()["lastError"]
    changed = admin.patch(own, {"signingSecret": chat.secret})
    assert admin.post(f"{own}test/").json()["failures"] == 0 and len(chat.texts["dingtalk"]) == 1

    settings.UPSTREAM_ALLOWED_HOSTS = []
    notify(Event.FAILURE, Channel.objects.get().tenant_id, 1, "After the list shrank")
    send_round()
    assert chat.requests == 2 and "has not allowed" in admin.get(own).json()["lastError"]
    assert [admin.post(f"{own}test/").status_code for _ in range(9)] == [403] * 8 + [429]

    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM core_channel")
        seen = f"{cursor.fetchall()}{list(AuditEvent.objects.values())}{added.text}{unsigned.text}{changed.text}"
    assert chat.TOKEN not in seen and chat.secret not in seen
    assert admin.delete(own).status_code == 204 and not Notification.objects.exists()


def test_the_console_adds_tests_and_shows_the_last_error(as_root, chat):
    chat.fault = (404, "no_service")
    form = {"name": "team", "events": ["failure"], "language": "en", "test": ""}
    page = as_root.post("/admin/core/channel/add/", form | {"address": chat.address("slack")}, follow=True)
    assert "HTTP 404, no_service" in page.text and chat.TOKEN not in page.text
    assert all("no_service" in as_root.get(path).text for path in ("/admin/", "/admin/core/channel/"))

    chat.fault, own = None, page.request["PATH_INFO"]
    assert "The test message was sent." in as_root.post(own, form, follow=True).text
    assert len(chat.texts["slack"]) == 1 and "no_service" not in as_root.get("/admin/").text
    as_root.post(own.replace("change", "delete"), {"post": "yes"})
    assert not Channel.objects.exists()


def test_mail_goes_through_the_operators_server(tenant, settings, monkeypatch, tmp_path):
    monkeypatch.setenv("SAMOVAR_NOTIFY_ADDRESS", "team@example.com")
    with pytest.raises(CommandError, match="SAMOVAR_MAIL_URL"):
        command("add", "mail")
    with MailServer(tmp_path) as server:
        settings.HOME, settings.MAIL_FROM = tmp_path, "samovar@example.com"
        settings.MAIL_URL = f"smtp://bot:p%40ss@{server.host}"
        command("add", "mail")
        with pytest.raises(CommandError, match="SSLCertVerificationError"):
            command("test", "mail")
        assert not server.sign_ins

        settings.CA_BUNDLE = server.certificate
        notify(Event.FAILURE, tenant.pk, 1, f"订单 {LOUD}")
        send_round()
        [(recipients, letter)] = server.letters
        assert recipients == ["team@example.com"] and server.sign_ins == [["bot", "p@ss"]]
        assert letter["Subject"] == "[Samovar · default] A task failed or is blocked" and "Bcc" not in letter
        assert letter.get_content().startswith("订单 Hi")

        settings.MAIL_URL, server.tls_at_once = f"smtps://{server.host}", True
        command("test", "mail")
        settings.MAIL_URL, server.tls_at_once, server.refuses = f"smtp+plain://{server.host}", False, True
        with pytest.raises(CommandError, match="550"):
            command("test", "mail")
    command("set", "mail", "--events", "budget", "failure")
    assert "550" in (listed := command("list")) and "budget,failure" in listed and "team@" not in listed
    assert len(server.letters) == 2


def test_a_silent_worker_is_told_of_once_and_not_during_an_outage(operator, chat, settings, monkeypatch):
    save_channel(None, by=operator, name="ops", address=chat.address("slack"))
    now = timezone.now()
    Worker.objects.create(host=settings.HOST_ID, queue="turns", seen_at=now + timedelta(hours=1))
    Worker.objects.create(host=settings.HOST_ID, queue="jobs", seen_at=now - timedelta(minutes=1))
    Worker.objects.create(host="retired", queue="jobs", seen_at=now - timedelta(days=9))
    monkeypatch.setattr(watch, "can_judge_silence", lambda: False)
    watch.report_silent_workers()
    assert not Notification.objects.exists()

    monkeypatch.setattr(watch, "can_judge_silence", lambda: True)
    watch.report_silent_workers()
    send_round()
    [text] = chat.texts["slack"]
    assert f"] A worker died\njobs · {settings.HOST_ID}\n" in text

    watch.report_silent_workers()
    watch.report_predecessors("jobs")
    send_round()
    assert chat.requests == 1
