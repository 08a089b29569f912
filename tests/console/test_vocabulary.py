"""Every action that the source can audit, and every error code that a record can hold, has plain words."""

import ast
from pathlib import Path

from django.contrib import admin
from django.utils.functional import Promise

from capabilities.calllog import INVOKED
from capabilities.kernel.errors import ErrorCode
from capabilities.models import Approval
from capabilities.records import DOORS
from gitea_agent.controls import VERBS
from gitea_agent.messages.failures import CATALOGUE
from gitea_agent.models import BotPull, Delivery
from gitea_agent.states import State
from samovar.core import vocabulary
from samovar.core.admin.base import TenantAdmin

ROOT = Path(__file__).parents[2]
#: They pass their first argument on to ``audit``.
RELAYS = {"audit", "audit_own_account", "_record", "_save"}
#: What each expression that is no plain text can be. A new one must be added here.
COMPUTED = {
    "action": ["upstream.added", "upstream.changed"],
    "calllog.INVOKED": [INVOKED],
    "f'approval.{new}'": [f"approval.{state}" for state in Approval.State if state != Approval.State.PENDING],
    "f'control.{action}'": [f"control.{verb}" for verbs in VERBS.values() for verb in verbs],
    "f'delivery.{outcome}'": [f"delivery.{outcome}" for outcome in Delivery.Outcome],
    "f'task.{to}'": [f"task.{state}" for state in State],
    "f'{instance._meta.model_name}.deleted'": ["agentprofile.deleted", "group.deleted"],
    # Those of Django's own forms, which `test_no_generic_form_audits_an_action_without_words` finds.
    "f'{self.opts.model_name}.added'": [],
    "f'{self.opts.model_name}.changed'": [],
    "f'{self.opts.model_name}.deleted'": ["grant.deleted"],
}


def calls_in_the_source():
    for app in ("platform", "capabilities", "gitea_agent", "memory_search"):
        for file in (ROOT / app).rglob("*.py"):
            if "tests" not in file.relative_to(ROOT).parts and "audit" in (text := file.read_text("utf-8")):
                yield from (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))


def texts_of(node):
    if isinstance(node, ast.IfExp):
        return [*texts_of(node.body), *texts_of(node.orelse)]
    return [node.value] if isinstance(node, ast.Constant) else []


def test_every_audited_action_has_words_that_can_be_translated():
    actions = set()
    for call in calls_in_the_source():
        if (name := ast.unparse(call.func).rpartition(".")[2]) in RELAYS and call.args:
            given = call.args[0]
            actions.update(texts_of(given) or (COMPUTED[ast.unparse(given)] if name == "audit" else []))

    words = vocabulary.table("ACTIONS")
    assert actions - words.keys() == set()
    assert words.keys() - actions == set()
    assert [action for action in actions if not isinstance(words[action], Promise)] == []


def test_no_generic_form_audits_an_action_without_words(rf, root, tenant):
    admin.autodiscover()
    request = rf.get("/")
    request.user, request.tenant = root, tenant
    hooks = {
        "added": ("add_view", "has_add_permission"),
        "changed": ("change_view", "has_change_permission"),
        "deleted": ("log_deletions", "has_delete_permission"),
    }
    actions = {
        f"{pages.opts.model_name}.{verb}"
        for pages in admin.site._registry.values()
        for verb, (hook, may) in hooks.items()
        if isinstance(pages, TenantAdmin) and getattr(type(pages), hook) is getattr(TenantAdmin, hook)
        if getattr(pages, may)(request)
    }
    assert actions and actions - vocabulary.table("ACTIONS").keys() == set()


def test_every_error_code_has_words():
    written = [
        code
        for call in calls_in_the_source()
        for keyword in call.keywords
        if ast.unparse(call.func) == "audit" and keyword.arg == "error_code"
        for code in texts_of(keyword.value)
    ]
    codes = ["SUCCESS", *map(str, ErrorCode), *CATALOGUE, *Delivery.Reason.values, *written]

    assert [code for code in codes if vocabulary.code_text(code) == code] == []
    assert [end for end in BotPull.CiEnd.values if vocabulary.reason_text("ci.left_to_a_person", end) == end] == []
    assert {"mcp", "rest", "console", "command", "approval", "functions", "prompt", "python"} <= DOORS.keys()
