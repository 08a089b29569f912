"""Checking and recording the chores that the agent asks for. The host checks again when it carries them out."""

import re
from collections.abc import Callable, Iterator

from django.db import transaction

from capabilities import Refusal
from gitea_agent.effects.chores import Action, Chore, chores_of, digest, is_outdated
from gitea_agent.effects.markers import MARKER
from gitea_agent.forge import issues
from gitea_agent.forge.issues import Details
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.sanitize import safe_code, safe_comment
from gitea_agent.models import Repository, Task, TriggerKind
from gitea_agent.run import descriptions, red_ci
from gitea_agent.run.asker import Asker
from gitea_agent.run.chores import in_words
from gitea_agent.run.prompts import LONGEST_BODY
from gitea_agent.run.words import safe
from gitea_agent.states import ENDED, State
from gitea_agent.tools.checkout import as_refusal
from gitea_agent.triggers import as_json, trigger_from
from samovar.core.text import printable, storable

MOST_ISSUES = 3
#: Of the labels that a task adds, and of those that it removes.
MOST_LABELS = 10
MOST_LISTED = 200
#: Gitea cuts a longer one.
LONGEST_TITLE = 255
_OPPOSITE = {Action.LABEL: Action.UNLABEL, Action.UNLABEL: Action.LABEL}
_STATES = {"open": Action.REOPEN, "closed": Action.CLOSE}


@as_refusal()
def create(task: Task, title: str, body: str) -> str:
    _refuse_for_ci(task)
    asker = Asker(Forge(task.repository), task)
    _refuse_at(asker, asker.obstacle_to_filing())
    origin = {"number": task.number, "requester": notices.code(task.requester)}
    body = notices.say(task.language, "filed_body", body=safe(task, body), **origin)
    new = Chore(Action.FILE, title=_title(task, title), body=body.strip())

    def merge(earlier: list[Chore]) -> list[Chore]:
        others = [each for each in earlier if each.key(task) != new.key(task)]
        if sum(each.action == Action.FILE for each in others) >= MOST_ISSUES:
            raise Refusal(f"A task may file at most {MOST_ISSUES} issues. Name the rest in your reply.")
        return [*others, new]

    return _record(task, merge)


@as_refusal()
def update(
    task: Task,
    *,
    add_labels: list[str],
    remove_labels: list[str],
    assignees: list[str] | None,
    title: str | None,
    body: str | None,
    state: str | None,
) -> str:
    """All of one call is recorded, or nothing."""
    _refuse_for_ci(task)
    given = {
        Action.LABEL: bool(add_labels),
        Action.UNLABEL: bool(remove_labels),
        **dict.fromkeys((Action.ASSIGN, Action.UNASSIGN), assignees is not None),
        Action.TITLE: title is not None,
        Action.BODY: body is not None,
        **{action: state == name for name, action in _STATES.items()},
    }
    if not (actions := [action for action, is_given in given.items() if is_given]):
        raise Refusal("Give at least one thing to change.")
    if other := task.joined.exclude(hearing="").exclude(number=task.number).first():
        raise Refusal(f"Requests came on both #{task.number} and #{other.number}, so neither is changed. Say so.")
    forge = Forge(task.repository)
    asker, issue = Asker(forge, task), issues.details(forge, task.number)
    for action in actions:
        _refuse_at(asker, asker.obstacle_to(action, issue))
    is_own = issue.is_pull and descriptions.last_written(task.repository, task.number)
    new = [
        *(_labels(forge, issue, add_labels, remove_labels) if add_labels or remove_labels else []),
        *(_assignees(forge, issue, assignees) if assignees is not None else []),
        *([] if is_own else _texts(task, issue, title, body)),
        *([Chore(_STATES[state])] if state else []),
    ]
    replaced = {*actions, *(_STATES.values() if state else [])} - set(_OPPOSITE)

    def merge(earlier: list[Chore]) -> list[Chore]:
        labels = {each.action: each.names for each in earlier if each.action in _OPPOSITE}
        for chore in new:
            if opposite := _OPPOSITE.get(chore.action):
                labels[chore.action] = labels.get(chore.action, {}) | chore.names
                labels[opposite] = _without(labels.get(opposite, {}), chore.names)
        if any(len(names) > MOST_LABELS for names in labels.values()):
            raise Refusal(f"A task may add at most {MOST_LABELS} labels, and remove as many.")
        kept = [each for each in earlier if each.action not in replaced]
        others = [each for each in [*kept, *new] if each.action not in _OPPOSITE]
        return [*others, *(Chore(action, names) for action, names in labels.items() if names)]

    if not (is_own and (title or body)):
        return _record(task, merge)
    with transaction.atomic():
        said = _record(task, merge) if new else ""
        descriptions.ask_for(task, title=storable(title or ""), words=storable(body or ""))
    return f"Samovar corrects the wording when your turn ends, and keeps what people have edited. {said}".strip()


@transaction.atomic
def _record(task: Task, merge: Callable[[list[Chore]], list[Chore]]) -> str:
    """Under the row's lock, as a model may make several calls at once."""
    row = Task.objects.filter(pk=task.pk, token=task.token_id, state=State.RUNNING)
    if not (now := row.select_for_update(no_key=True).only("chores").first()):
        raise Refusal(ENDED)
    now.chores = as_json(merge(chores_of(now)))
    row.update(chores=now.chores)
    if not (listed := "; ".join(in_words(each, "en") for each in chores_of(now))):
        return "It is like that already, so there is nothing to do."
    return (
        f"When your turn ends, Samovar does this and adds the outcome to your reply: {listed}. "
        "If you end with a question or wait for an approval, none of it is done, and you must ask for it again."
    )


def _labels(forge: Forge, issue: Details, add: list[str], remove: list[str]) -> Iterator[Chore]:
    real = issues.usable_labels(forge) | issue.label_ids
    added, removed = _resolve(add, real, "label"), _resolve(remove, real, "label")
    if both := added.keys() & removed.keys():
        raise Refusal(f"{notices.codes(both)} cannot be both added and removed.")
    summoning = {each.label.casefold() for each in _other_bots(forge.repository)}
    _refuse_summons([name for name in _without(added, issue.label_ids) if name.casefold() in summoning])
    yield from (Chore(action, names) for action, names in ((Action.LABEL, added), (Action.UNLABEL, removed)) if names)


def _assignees(forge: Forge, issue: Details, logins: list[str]) -> Iterator[Chore]:
    """As a difference, so that whoever is assigned in the meantime stays."""
    real = issues.assignable(forge) | issue.assignee_ids
    wanted = _resolve([login.removeprefix("@") for login in logins], real, "assignee")
    added, removed = _without(wanted, issue.assignee_ids), _without(issue.assignee_ids, wanted)
    bots = {each.instance.bot_id for each in _other_bots(forge.repository)}
    _refuse_summons([login for login, user_id in added.items() if user_id in bots])
    yield from (Chore(action, names) for action, names in ((Action.ASSIGN, added), (Action.UNASSIGN, removed)) if names)


def _texts(task: Task, issue: Details, title: str | None, body: str | None) -> list[Chore]:
    subject, found = trigger_from(task.trigger).subject, []
    whole = subject.body if len(subject.body) <= LONGEST_BODY else ""
    read = task.last_read or {"title": digest(subject.title), "body": digest(whole)}
    if title is not None:
        found.append(Chore(Action.TITLE, title=_title(task, title), replaces=read["title"]))
    if body is not None:
        found.append(Chore(Action.BODY, body=_description(task, body, issue.body), replaces=read["body"]))
    if any(is_outdated(each, issue) for each in found):
        raise Refusal(
            f"You have not read all of the text as it is now, and would overwrite it. Read #{task.number} with "
            "gitea_read_issue to the end of its description, and call this again."
        )
    return found


def _description(task: Task, new: str, old: str) -> str:
    """The author's own "Closes #3" keeps working where its line is kept, and so do the host's markers."""
    secrets = task.repository.instance.known_secrets
    plain = [line for line in old.splitlines() if "@" not in line and "&" not in line and re.search(r"[#!/]\d", line)]
    theirs = {safe_comment(line): line for line in plain if safe_code(line, secrets=secrets) == line}
    lines = [theirs.get(line, line) for line in safe(task, new).split("\n")]
    return "\n\n".join(["\n".join(lines), *(each for each in MARKER.findall(old) if "@" not in each)]).strip()


def _title(task: Task, title: str) -> str:
    if not (words := " ".join(printable(storable(title)).split())):
        raise Refusal("The title is blank.")
    return " ".join(safe(task, words).split("\n"))[:LONGEST_TITLE].strip()


def _resolve(names: list[str], real: dict[str, int], what: str) -> dict[str, int]:
    folded = {name.casefold(): name for name in real}
    meant = {name: name if name in real else folded.get(name.strip().casefold(), "") for name in names}
    if unknown := [name for name, found in meant.items() if not found]:
        listed = notices.codes(sorted(real), most=MOST_LISTED) or "none"
        raise Refusal(f"There is no {what} {notices.codes(unknown)}. The possible ones are: {listed}.")
    return {name: real[name] for name in meant.values()}


def _without(names: dict[str, int], others: dict[str, int]) -> dict[str, int]:
    return {name: key for name, key in names.items() if name not in others}


def _other_bots(repository: Repository) -> list[Repository]:
    """The same repository, as this installation's other bots serve it."""
    same = Repository.objects.filter(url=repository.url, gitea_id=repository.gitea_id).select_related("instance")
    return list(same.exclude(instance__bot_id=repository.instance.bot_id).exclude(status=Repository.Status.DISABLED))


def _refuse_summons(names: list[str]) -> None:
    if names:
        raise Refusal(f"{notices.codes(names)} would start a task of another bot, which only a person may do.")


def _refuse_for_ci(task: Task) -> None:
    if task.way == TriggerKind.RED_CI:
        raise Refusal(red_ci.NO_CHORES)


def _refuse_at(asker: Asker, obstacle: str) -> None:
    if obstacle:
        raise Refusal(notices.say("en", obstacle, requester=notices.code(asker.lacking)))
