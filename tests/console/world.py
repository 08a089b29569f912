"""A tenant with rows of every kind, for the pages to show. Every text in it carries a mark that can be looked for."""

import random
import uuid
from datetime import timedelta

from django.db.models import F
from django.utils import timezone
from oauth2_provider.models import Application

from capabilities import calllog, calls
from capabilities.access.actions import grant, save_group
from capabilities.models import AgentProfile, Approval, CallRecord, Group
from capabilities.tests.scripted import tool
from capabilities.upstreams import actions
from gitea_agent.forge.objects import User as Sender
from gitea_agent.models import BotPull, Delivery, Effect, Instance, Provider, Repository, Step, TaskTotal, Turn
from gitea_agent.queue.entry import conversation_for, enqueue
from gitea_agent.queue.transitions import move
from gitea_agent.states import State
from gitea_agent.triggers import Subject, Trigger, as_json
from memory_search.archive import sharing, sources
from memory_search.archive.store import Sharing
from memory_search.indexing import sync
from memory_search.models import Session
from memory_search.tests.logs import claude_log
from samovar.core.management.base import operator_in
from samovar.core.models import AuditEvent, Membership, Project, Tenant
from samovar.core.notifications.channels import save_channel
from samovar.core.people import ensure_user, set_role
from samovar.core.tokens import create_token

MARKUP = '<img src=x onerror="alert(1)"><b x-init="alert(2)">'
DIFF = """\
diff --git a/calc.py b/calc.py
--- a/calc.py
+++ b/calc.py
@@ -1,2 +1,2 @@
 def total(prices):
-    return int(sum(prices))
+    return round(sum(prices))
"""
_WORKED = [State.PREPARING, State.RUNNING]
_ROUTES = {
    State.SUCCEEDED: [*_WORKED, State.VERIFYING_REPLY, State.SUCCEEDED],
    State.FAILED: [*_WORKED, State.FAILED],
    State.WAITING_USER: [*_WORKED, State.WAITING_USER],
    State.BLOCKED_WORKSPACE: [State.PREPARING, State.BLOCKED_WORKSPACE],
    State.RETRY_WAIT: [State.PREPARING, State.RETRY_WAIT],
    State.RUNNING: _WORKED,
    State.QUEUED: [],
}
_TITLES = {
    State.SUCCEEDED: "Totals are rounded down",
    State.FAILED: "Upgrade the payment client",
    State.WAITING_USER: "订单导出支持按日期筛选",
    State.BLOCKED_WORKSPACE: "Remove the old coupon table",
    State.RETRY_WAIT: "Explain the tax rules",
    State.RUNNING: "Checkout test is flaky",
    State.QUEUED: "Review: faster cart queries",
}


class World:
    """``server`` is the test's own scripted upstream. It stands for Gitea too, so no row leads anywhere else."""

    def __init__(self, slug, server, folder, *, mark="", markup=""):
        self.slug, self.server, self.folder, self.mark = slug, server, folder / slug, mark
        self.tail = f" {mark}{markup}".rstrip()
        self.by = operator_in(slug, create=True)
        self.tenant = Tenant.objects.get(slug=slug)
        self.instance = Instance.objects.create(
            tenant=self.tenant, url=f"http://{server.host}/{mark}", token="bot-token", bot_id=7, bot_login=f"bot{mark}"
        )
        self.numbers = iter(range(40, 10**6))
        self.rounds = 0
        #: One row of each model, to fill a route with.
        self.rows = {Tenant: self.tenant, Instance: self.instance}
        self.grow()

    def grow(self):
        """Add more rows of every kind."""
        self.suffix = f"{self.mark}{self.rounds or ''}"
        self.rounds += 1
        for row in [*self._people(), *self._tools(), *self._bot(), *self._sessions()]:
            self.rows.setdefault(type(row), row)
        self.rows.setdefault(AuditEvent, AuditEvent.objects.filter(tenant=self.tenant).last())

    def _people(self):
        self.admin, self.member = (ensure_user(f"{name}{self.suffix}") for name in ("ann", "wei"))
        set_role(self.member, "member", by=self.by)
        set_role(self.admin, "admin", by=self.by)
        yield from (self.admin, Membership.objects.get(user=self.admin))
        address = f"http://{self.server.host}/services/T0/B0/x{self.rounds}"
        yield save_channel(None, by=self.by, name=f"team{self.suffix}", address=address, events=["dead_worker"])

    def _tools(self):
        token, _secret = create_token(f"laptop{self.suffix}", ["capability:*"], user=self.admin, by=self.by)
        self.server.tools = [tool("deploy", f"Deploy a branch to staging.{self.tail}")]
        upstream = actions.new_upstream(f"ci{self.suffix}", by=self.by)
        actions.prepare(upstream, url=self.server.url, by=self.by)
        actions.enable(actions.save(upstream, by=self.by), by=self.by)
        self.tool = upstream.tools.get()
        actions.adjust(self.tool, risk="HIGH", by=self.by)
        calls.invoke(self.by, self.tool.code, {"branch": f"main{self.tail}"})
        group = save_group(Group(tenant=self.tenant, name=f"web{self.suffix}"), [self.admin.username], by=self.by)
        self.profile = AgentProfile.objects.create(
            tenant=self.tenant, name=f"careful{self.suffix}", instructions=self.tail
        )
        yield from (token, upstream, self.tool, group, self.profile, grant(self.tool.code, group, by=self.by))
        yield from (model.objects.filter(tenant=self.tenant).last() for model in (Approval, CallRecord))
        yield Application.objects.create(name="An editor", client_type="public", redirect_uris=self.server.url)

    def _bot(self):
        name = f"acme/shop{self.suffix}"
        provider = Provider.objects.create(
            name=f"{self.tenant.slug}{self.suffix}-llm", base_url=self.server.url, model=f"m{self.tail}"
        )
        provider.tenants.add(self.tenant)
        yield provider
        self.project = Project.objects.create(tenant=self.tenant, name=name, remote=f"{self.server.host}/{name}")
        self.repository = self.instance.repositories.create(
            tenant=self.tenant,
            project=self.project,
            profile=self.profile,
            gitea_id=self.rounds,
            name=name,
            url=f"http://{self.server.host}/{name}",
            connected_at=timezone.now(),
        )
        self.tasks = {state: self.task(state) for state in _ROUTES}
        self.tasks[State.SUCCEEDED].effects.create(
            repository=self.repository, number=1, key="push", kind=Effect.Kind.PUSH, state=Effect.State.HELD
        )
        pull = self.repository.pulls.create(
            tenant=self.tenant, number=99, model=provider.model, outcome=BotPull.Outcome.MERGED_UNCHANGED
        )
        pull.charge(self.tasks[State.SUCCEEDED].pk)
        self.ignored = self.delivery("ignored", Delivery.Reason.QUOTED_MENTION)
        self.held = self.delivery("held", Delivery.Reason.RIGHTS_UNKNOWN, waiting=as_json(self.trigger("A held one")))
        yield from (self.repository, self.tasks[State.SUCCEEDED], self.held)

    def trigger(self, title):
        subject = Subject(next(self.numbers), False, f"{title}{self.tail}", "", "bob", [])
        text = f"@bot please look into this, and open a pull request if it is a bug.{self.tail}"
        return Trigger(
            f"comment:{subject.number}", "comment", subject, Sender(f"bob{self.mark}", 3), timezone.now(), text
        )

    def delivery(self, outcome, reason="", **fields):
        about = {"repository": self.repository, "repository_name": self.repository.name, "sender": f"bob{self.mark}"}
        event = {"key": uuid.uuid4().hex, "event": "issue_comment", "action": "created", "number": 12}
        return self.instance.deliveries.create(
            tenant=self.tenant, outcome=outcome, reason=reason, **about, **event | fields
        )

    def task(self, state):
        trigger = self.trigger(_TITLES[state])
        task = enqueue(conversation_for(self.repository, trigger.subject.number), trigger)
        self.delivery("accepted", task=task, number=task.number, created_at=task.created_at - timedelta(seconds=1))
        task.effects.update(state=Effect.State.CONFIRMED)
        outcome = {
            State.SUCCEEDED: {
                "diff": DIFF + self.tail,
                "chores": [{"action": "file", "title": "Left over", "body": f"The rest.{self.tail}"}],
                "reply": f"`int` cut the total off. It now rounds, and the tests pass.{self.tail}",
                "pull_request_url": f"{self.repository.url}/pulls/99",
            },
            State.FAILED: {"error_code": "model_rate_limited", "error_detail": f"429 Too Many Requests{self.tail}"},
            State.RETRY_WAIT: {"error_code": "gitea_unavailable", "run_at": timezone.now() + timedelta(minutes=5)},
        }.get(state, {})
        for step in _ROUTES[state]:
            tokens = {"tokens": self._turn(task).tokens} if step == State.RUNNING else {}
            move(task, step, **tokens, **outcome if step == state else {})
        return task

    def count_tasks_past_midnight(self):
        """Date them an hour ahead, so that a daily cap still counts them if the day ends during the test."""
        later = {name: F(name) + timedelta(hours=1) for name in ("created_at", "finished_at")}
        self.repository.tasks.update(**later)

    def _turn(self, task):
        turn = Turn.objects.create(task=task, kind=Turn.Kind.MAIN, tokens=18_400 + 37 * task.number)
        steps = [
            ("message", "", "I will run the tests first, then read the code that fails.", False),
            ("command", "pytest -q", "FAILED test_calc.py::test_total - assert 1 == 2\n1 failed, 41 passed", True),
            ("tool", "memory_search", "", False),
            ("edit", "calc.py", DIFF.split("\n", 3)[3], False),
            ("command", "pytest -q", "42 passed", False),
        ]
        Step.objects.bulk_create(
            Step(turn=turn, kind=kind, title=title + self.tail, text=text + self.tail, failed=failed)
            for kind, title, text, failed in steps
        )
        return turn

    def _sessions(self):
        texts = [
            "Why are totals rounded down? 金额为什么被截断",
            "`int` cuts the total off, so use round. 改用四舍五入",
        ]
        folder, name = self.folder / f"logs{self.suffix}", str(uuid.uuid4())
        claude_log(folder, name, *(text + self.tail for text in texts))
        source = sources.add_source(folder, by=self.by, sharing=Sharing(tenant=True))
        sync.bring_up_to_date(self.tenant.pk)
        yield from (source, Session.objects.get(native_id=name), sharing.widen(self.project, None, by=self.by))

    def add_history(self):
        """Two weeks of totals, for the charts."""
        dice, now = random.Random(1), timezone.now()
        for back in range(14):
            day, busy = now - timedelta(days=back), 0.3 if back % 7 in (3, 4) else 1.3 - back / 25
            for repository in Repository.objects.filter(tenant=self.tenant):
                for state, usual in ((State.SUCCEEDED, 12), (State.FAILED, 1), (State.CANCELLED, 1)):
                    tasks = round(usual * busy * dice.uniform(0.3, 1.4))
                    sums = {
                        "tasks": tasks,
                        "tokens": tasks * dice.randint(30_000, 70_000),
                        "seconds": tasks * dice.randint(50, 95),
                    }
                    if tasks:
                        TaskTotal.objects.update_or_create(
                            tenant=self.tenant, repository=repository, day=day.date(), state=state, defaults=sums
                        )
            for number in range(round(40 * busy * dice.uniform(0.6, 1.4))):
                outcome = "TIMEOUT" if number % 19 == 18 else "SUCCESS"
                call = ("token:laptop", None, "", None, "mcp", "memory.search", outcome, "", dice.uniform(2, 30))
                calllog.record(calllog.Entry(day, self.tenant.pk, uuid.uuid4().hex, *call))
