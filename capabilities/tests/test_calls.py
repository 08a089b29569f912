"""Around a call: failures, deadlines, the rate limit, idempotency and the log."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from django.db import OperationalError, connection

from capabilities import Behavior, Refusal, Shape, calllog, calls, capability, tasks
from capabilities.capabilities import ping
from capabilities.kernel import execution
from capabilities.limits import rate
from capabilities.models import CallRecord, IdempotentCall
from samovar.core.models import AuditEvent
from tests.support.waiting import until


class Count(Shape):
    count: int


class PrivateClassName(Exception):
    pass


@capability("fail")
def fail(password: str, politely: bool = False) -> Count:
    """Fail."""
    raise Refusal("Not today.") if politely else PrivateClassName(password)


def test_no_value_token_or_class_name_reaches_a_log_or_a_reply(mcp, offer, caplog):
    caplog.set_level(logging.DEBUG)
    offer(fail)
    client = mcp("capability:*")
    answers = [
        client.call("fail", password="hunter2"),
        client.call("fail", password=["hunter2"]),
        client.call("fail", password="", hunter2=1),
        client.call("hunter2"),
    ]
    assert answers[0]["_meta"]["errorCode"] == "EXECUTION_FAILED"
    assert f"request={answers[0]['_meta']['requestId']} failed at {__file__}" in caplog.text
    assert "outcome=INVALID_ARGUMENT schema=$.properties.password.type" in caplog.text
    everything = f"{answers} {caplog.text} {list(CallRecord.objects.values())}"
    assert [word for word in ("hunter2", "PrivateClassName", client.secret) if word in everything] == []
    assert client.call("fail", password="", politely=True)["content"][0]["text"] == "INVALID_ARGUMENT: Not today."


@pytest.mark.django_db(transaction=True)
def test_a_slow_executor_times_out_and_cannot_take_every_thread(mcp, offer, settings, monkeypatch):
    settings.CAPABILITY_CONCURRENCY = 6
    monkeypatch.setattr(execution, "PATIENCE_SECONDS", 0)
    release, running = threading.Event(), []

    def hang(call, arguments):
        running.append(call)
        release.wait(280)
        return ping.executor(call, arguments)

    offer(replace(ping, code="slow", executor=hang, timeout=0.01), replace(ping, code="quick", timeout=280))
    client = mcp("capability:*")
    try:
        answers = [client.call("slow")["content"][0]["text"] for _ in range(10)]
        assert [text.startswith("TIMEOUT: ") for text in answers] == [True] * 10
        assert ["busy" in text for text in answers] == [False] * 4 + [True] * 6
        assert client.outcome("quick") == "SUCCESS"
        until(lambda: len(running) == 4)
    finally:
        release.set()
    until(lambda: client.outcome("slow") == "SUCCESS")


def test_a_full_lane_that_moves_is_waited_for(settings, monkeypatch):
    settings.CAPABILITY_CONCURRENCY = 1
    monkeypatch.setattr(execution, "PATIENCE_SECONDS", 280)
    room = execution.Lanes()
    leave = room.enter("a")
    with ThreadPoolExecutor(8) as threads:
        waiting = [threads.submit(lambda: room.enter("a")()) for _ in range(8)]
        assert not any(each.done() for each in waiting)
        leave()
    assert [each.exception() for each in waiting] == [None] * 8


def test_the_rate_limit_is_for_each_token_and_ends_with_its_minute(mcp, clock):
    client, other = mcp("capability:*", rate=2), mcp("capability:*", rate=2)
    assert [client.outcome("capability.ping") for _ in range(3)] == ["SUCCESS", "SUCCESS", "RATE_LIMITED"]
    clock.advance(seconds=45)
    refused = client.send("tools/call", name="capability.ping")
    assert (refused.status_code, refused["Retry-After"], refused.json()["id"]) == (429, "15", 1)
    assert (other.outcome("capability.ping"), bool(client.names())) == ("SUCCESS", True)
    clock.advance(seconds=15)
    assert client.outcome("capability.ping") == "SUCCESS"


@pytest.mark.django_db(transaction=True)
def test_processes_that_take_shares_never_pass_the_limit_together(mcp, clock, monkeypatch):
    monkeypatch.setattr(rate, "SHARES", 7)
    caller, processes, allowed = mcp("capability:*", rate=50).caller, [{}, {}, {}], 0
    for turn in range(90):
        monkeypatch.setattr(rate, "_shares", processes[turn % 3])
        allowed += calls.invoke(caller, "capability.ping", {}).ok
    assert allowed == 50
    assert CallRecord.objects.filter(outcome="RATE_LIMITED").count() == 3


@pytest.mark.parametrize("failing", ["core_token", "capabilities_ratewindow", "capabilities_upstreamtool"])
def test_a_database_outage_is_503_and_never_401(mcp, failing):
    client = mcp("capability:*")

    def outage(execute, sql, *rest):
        if failing in sql:
            raise OperationalError("private host")
        return execute(sql, *rest)

    with connection.execute_wrapper(outage):
        replies = [
            client.send("tools/list"),
            client.send("tools/call", name="crm.find"),
            client.http.get("/api/v1/capabilities/", headers={"Authorization": f"Bearer {client.secret}"}),
        ]
    assert [(reply.status_code, "private" in reply.text) for reply in replies] == [(503, False)] * 3


class TestWrites:
    @pytest.fixture
    def audited_before(self, offer):
        """For each run, how many audit rows there were when it began."""
        runs = []

        @capability("counter.add", behavior=Behavior.WRITE)
        def add(by: int = 1) -> Count:
            """Add."""
            runs.append(AuditEvent.objects.filter(action="capability.invoked").count())
            return Count(len(runs))

        offer(add)
        return runs

    def add(self, client, key, **arguments):
        meta = {"samovar/idempotencyKey": key}
        return client.send("tools/call", name="counter.add", arguments=arguments, _meta=meta).json()["result"]

    def test_a_key_makes_a_write_happen_once_for_its_caller(self, mcp, audited_before):
        client, other = mcp("capability:*"), mcp("capability:*")
        first = self.add(client, "k")
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "counter.add"}}
        assert first == self.add(client, "k") == client.post(body, Idempotency_Key="k").json()["result"]
        assert self.add(client, "k", by=2)["_meta"]["errorCode"] == "IDEMPOTENCY_CONFLICT"
        assert self.add(other, "k")["structuredContent"] == {"count": 2}
        assert audited_before == [1, 2]

    def test_a_write_that_was_cut_off_is_not_run_again(self, mcp, audited_before):
        client = mcp("capability:*")
        self.add(client, "k")
        IdempotentCall.objects.update(result="")
        assert (self.add(client, "k")["_meta"]["errorCode"], audited_before) == ("IDEMPOTENCY_CONFLICT", [1])

    def test_without_its_audit_row_a_write_does_not_run(self, mcp, audited_before, monkeypatch):
        client = mcp("capability:*")
        with monkeypatch.context() as patched:
            patched.setattr(calls, "audit", lambda *args, **kwargs: 1 / 0)
            assert (self.add(client, "k")["_meta"]["errorCode"], audited_before) == ("INTERNAL_ERROR", [])
        assert self.add(client, "k")["structuredContent"] == {"count": 1}


def test_doctor_knows_when_a_client_has_called(mcp, command):
    command("capabilities", "call", "capability.ping")
    assert command("doctor", "mcp").out.startswith("todo")
    mcp("capability:*").call("capability.ping")
    assert command("doctor", "mcp").out.startswith("ok")


def test_beat_prunes_the_log_and_its_totals_stay(mcp, clock, tenant):
    client, first_day = mcp("capability:*"), clock.now.date()
    for name in ("capability.ping", "capability.ping", "absent"):
        client.call(name)
    clock.advance(days=30, seconds=1)
    kept = client.call("capability.ping")["_meta"]["requestId"]
    tasks.prune()
    assert CallRecord.objects.get().request_id == kept
    assert calllog.daily_totals(tenant.pk, 40) == [(first_day, 2, 1, 0), (clock.now.date(), 1, 0, 0)]
