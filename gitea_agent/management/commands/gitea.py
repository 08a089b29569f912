import codecs
import sys
import uuid
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Any

from django.db.models import Model

from capabilities.models import AgentProfile
from gitea_agent import controls
from gitea_agent.api import serializers
from gitea_agent.api.asks import AskedSerializer
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import asks
from gitea_agent.intake.poll import poll_instances
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery, Instance, Repository, Task, TenantBudget
from gitea_agent.reports.change import shortfall_in_words, with_fates
from gitea_agent.reports.cost import cost_in_words, exact_cost
from gitea_agent.reports.delivery import explain
from gitea_agent.reports.file import Source, values_of
from gitea_agent.reports.task import error_of, report_of, why_waiting
from gitea_agent.repositories import file, file_check, file_status, settings
from gitea_agent.repositories.connect import connect
from gitea_agent.repositories.duplicates import merge_duplicates
from gitea_agent.repository_file import MOST_BYTES, PATH
from gitea_agent.run import setup
from gitea_agent.states import State
from samovar.core.errors import NotFound, SamovarError
from samovar.core.identity import Caller
from samovar.core.management.base import (
    CommandGroup,
    add_json_option,
    add_tenant_option,
    ask_secret,
    operator_in,
    positive,
)
from samovar.core.text import printable

SETTINGS = (*Repository.ADMIN_SETTINGS, *Repository.OPERATOR_SETTINGS)


class Command(CommandGroup):
    help = "Connect Gitea, see what the bot does, and control it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        connect = self.add(parser, "connect", self.connect)
        connect.add_argument("url", metavar="URL", help="Gitea's address, with any sub-path")
        connect.add_argument("--repo", action="append", default=[], metavar="O/R", help="a repository; may repeat")
        connect.add_argument("--org", default="", metavar="O", help="all repositories of an organisation, by one hook")
        connect.add_argument("--public-url", default="", metavar="U", help="the address at which Gitea reaches Samovar")
        connect.add_argument(
            "--language",
            choices=Instance.Language.values,
            help="of the bot's notices, also in this Gitea's other repositories, unless set there (default: zh)",
        )
        connect.add_argument("--no-webhook", action="store_true", help="Gitea cannot reach Samovar: only poll")
        connect.add_argument("--new-secret", action="store_true", help="replace the secret of this Gitea's webhooks")

        self.add(parser, "repos", self.repos)
        change = self.add(parser, "set", self.set)
        change.add_argument("repo", metavar="O/R")
        change.add_argument("pairs", nargs="*", metavar="NAME=VALUE", help="repeat a list's name for each of its items")
        trial = self.add(parser, "setup", self.setup)
        trial.add_argument("repo", metavar="O/R")
        trial.add_argument("--branch", default="", metavar="B", help="on this branch instead of the default one")
        ask = self.add(parser, "ask", self.ask)
        ask.add_argument("repo", metavar="O/R")
        ask.add_argument("text", metavar="TEXT", help="the request, or - to read it from standard input")
        ask.add_argument("--title", default="", metavar="T", help="of the issue (default: the text's first line)")
        ask.add_argument("--idempotency-key", default="", metavar="K", help="a repeat with it does nothing more")
        check = self.subcommand(parser, "check-config", self.check_config)
        check.add_argument("path", nargs="?", default=PATH, metavar="FILE", help=f"the file (default: {PATH})")
        add_json_option(check)
        budget = self.add(parser, "budget", self.budget)
        budget.add_argument("pairs", nargs="*", metavar="NAME=VALUE", help=", ".join(TenantBudget.SETTINGS))

        for name, lister in (("tasks", self.tasks), ("deliveries", self.deliveries)):
            listing = self.add(parser, name, lister)
            listing.add_argument("--repo", metavar="O/R", help="of this repository alone")
            listing.add_argument("--limit", type=positive, default=20, metavar="N", help="how many (default: 20)")
            if name == "tasks":
                listing.add_argument("--state", choices=State.values, metavar="S", help="in this state alone")
        self.add(parser, "report", self.report).add_argument("task", type=positive, metavar="TASK")
        poll = self.add(parser, "poll", self.poll)
        poll.add_argument("--all", action="store_true", help="read every repository, also those that show no change")

        for kind, verbs in controls.VERBS.items():
            for action in verbs:
                handler = partial(self.control, action, kind)
                handler.__doc__ = str(controls.DESCRIPTIONS[action])
                verb = self.add(parser, action, handler)
                named: dict[str, Any] = {"metavar": kind.__name__.upper(), "type": positive}
                verb.add_argument("target", **({"metavar": "O/R"} if kind is Repository else named))
                verb.add_argument("--reason", required=True, help="why, for the audit trail")
                verb.add_argument("--idempotency-key", metavar="K", help="a repeat with the same key does nothing more")

    def add(self, parser: ArgumentParser, name: str, handler: Any) -> ArgumentParser:
        child = self.subcommand(parser, name, handler)
        add_tenant_option(child)
        add_json_option(child)
        return child

    def needs_database(self, options: dict[str, Any]) -> bool:
        return options["subcommand"] != "check-config"

    def handle(self, *args: Any, **options: Any) -> None:
        if not self.needs_database(options):
            super().handle(*args, **options)
            return
        by = operator_in(options["tenant"], create=options["subcommand"] == "connect")
        try:
            super().handle(*args, by=by, **options)
        except Failure as failure:
            raise failure.explained() from None

    def connect(self, by: Caller, url: str, repo: list[str], org: str, as_json: bool, **options: Any) -> None:
        """Connect repositories. The bot's token comes from SAMOVAR_GITEA_TOKEN or a prompt."""
        connection = connect(
            url,
            ask_secret("The bot's Gitea token", "SAMOVAR_GITEA_TOKEN"),
            by=by,
            repositories=repo,
            organisation=org,
            address=options["public_url"],
            language=options["language"] or "",
            webhooks=not options["no_webhook"],
            new_secret=options["new_secret"],
        )
        if as_json:
            self.print_json(serializers.ConnectionSerializer(connection).data)
        elif connection.needs_a_hook:
            self.stdout.write(f"URL     {connection.webhook_url}\nSecret  {connection.instance.hook_secret}")
        names = ", ".join(each.name for each in connection.repositories) or "no repository yet"
        self.say(f"Connected {names}. Mention @{connection.instance.bot_login} in a comment.")
        for _tone, line in connection.advice():
            self.say(line)
        others = connection.instance.repositories.exclude(pk__in=[each.pk for each in connection.repositories])
        if options["new_secret"] and (stale := ", ".join(each.name for each in others)):
            self.say(f"Webhooks with the old secret are refused. Connect these again: {stale}.")

    def repos(self, by: Caller, as_json: bool, **options: Any) -> None:
        """List the connected repositories."""
        rows = Repository.objects.filter(tenant=by.tenant_id).select_related("instance", "profile")
        if as_json:
            return self.print_json(serializers.RepositorySerializer(rows, many=True).data)
        table = [(row.pk, row.name, row.status, row.instance.bot_login, row.profile, row.instance) for row in rows]
        return self.print_table(["ID", "REPOSITORY", "STATUS", "BOT", "PROFILE", "GITEA"], table)

    def set(self, by: Caller, repo: str, pairs: list[str], as_json: bool, **options: Any) -> None:
        """Show a repository's settings, or change some. An empty value clears one."""
        repository = settings.find_repository(repo, by=by)
        if changes := _parse(pairs, Repository, SETTINGS, by):
            settings.configure(repository, changes, by=by)
        if as_json:
            return self.print_json(serializers.RepositorySerializer(repository).data)
        shown = {*(changes or SETTINGS), *(["currency"] if changes.keys() & Repository.MONEY_SETTINGS else [])}
        rows = [row for row in _settings_of(repository) if not changes or row[0] in shown]
        self.print_table(["SETTING", "VALUE", "SOURCE"], rows)
        for problem in file_status.problems_of(repository):
            self.say(f"{PATH} of {repository.file_bad_commit[:10]} is not in force: {problem.in_words('en')}")
        return None

    def check_config(self, path: str, as_json: bool, **options: Any) -> None:
        """Check a repository's file before you commit it. It needs no server and no installation."""
        try:
            with Path(path).open("rb") as opened:
                stated, problems = file_check.parse(opened.read(MOST_BYTES + 1)), []
        except OSError as error:
            raise SamovarError("unreadable_file", f"{path} cannot be read: {error.strerror}.") from None
        except file_check.BadFile as bad:
            stated, problems = None, bad.problems
        if as_json:
            listed = serializers.FileProblemSerializer(problems, many=True).data
            self.print_json({"ok": not problems, "file": stated, "problems": listed})
        else:
            for each in problems:
                self.stdout.write(f"{path}:{each.line or 1}: {each.key and f'{each.key}: '}{each.message('en')}")
        if problems:
            raise SamovarError("bad_file", f"Samovar would not put {path} in force.")
        self.say(f"{path} is good.")

    def setup(self, by: Caller, repo: str, branch: str, as_json: bool, **options: Any) -> None:
        """Run a repository's set-up command in the sandbox now, and show its output. The next tasks use the result."""
        repository = settings.find_repository(repo, by=by)
        file.refresh(forge := Forge(repository))
        if not repository.in_force.setup:
            hint = f"Give it one in {PATH}, or with `samovar gitea set {repository} setup_command=...`."
            raise SamovarError("no_setup_command", f"{repository} has no set-up command.", hint=hint)
        stream, decoder = self.stderr if as_json else self.stdout, codecs.getincrementaldecoder("utf-8")("replace")

        def show(output: bytes) -> None:
            stream.write("\n".join(map(printable, decoder.decode(output).split("\n"))), style_func=str, ending="")
            stream.flush()

        try:
            made = setup.try_setup(forge, branch, show)
        except Failure as failure:
            if failure.code in ("setup_failed", "domain_refused"):
                hint = "Its output is above." if failure.code == "setup_failed" else failure.hint
                raise SamovarError(failure.code, failure.message, hint=hint) from None
            raise
        if as_json:
            self.print_json({"commit": made.commit, "outputs": made.outputs})
        self.say(
            f"The set-up worked at {made.commit[:10]}. It made: {', '.join(made.outputs) or 'no file in the checkout'}."
        )

    def ask(self, by: Caller, repo: str, text: str, title: str, as_json: bool, **options: Any) -> None:
        """Open an issue with this text, and start a task on it."""
        repository = settings.find_repository(repo, by=by)
        text = sys.stdin.buffer.read().decode(errors="surrogateescape") if text == "-" else text
        asked = asks.ask(repository, text, by=by, title=title, key=options["idempotency_key"])
        if as_json:
            self.print_json(AskedSerializer(asked).data)
        elif asked.task:
            self.stdout.write(asked.task.url)
        waits = "The request is stored. The server starts its task once Gitea has opened the issue."
        self.say(f"It is {asked.task}." if asked.task else waits)

    def budget(self, by: Caller, pairs: list[str], as_json: bool, **options: Any) -> None:
        """Show or change the caps on all of a tenant's repositories together."""
        names = TenantBudget.SETTINGS
        budget = settings.set_tenant_budget(_parse(pairs, TenantBudget, names, by), by=by)
        if as_json:
            return self.print_json(serializers.BudgetSerializer(budget).data)
        return self.print_table(["SETTING", "VALUE"], [(name, getattr(budget, name)) for name in names])

    def tasks(self, by: Caller, repo: str | None, state: str | None, limit: int, as_json: bool, **options: Any) -> None:
        """List tasks, newest first."""
        rows = _newest(Task, by, repo).filter(**({"state": state} if state else {}))
        rows = with_fates(rows.select_related("repository", "conversation"))[:limit]
        if as_json:
            return self.print_json(serializers.TaskSerializer(rows, many=True).data)
        table = [
            (
                t.pk,
                t.state,
                t.resource,
                t.requester,
                _way(t),
                t.tokens,
                cost_in_words(t),
                why_waiting(t) or t.error_code or shortfall_in_words(t),
            )
            for t in rows
        ]
        return self.print_table(["ID", "STATE", "ON", "BY", "WHY", "TOKENS", "COST", "NOTE"], table)

    def deliveries(self, by: Caller, repo: str | None, limit: int, as_json: bool, **options: Any) -> None:
        """List what came from Gitea, and why it did or did not start a task."""
        rows = _newest(Delivery, by, repo)[:limit]
        if as_json:
            return self.print_json(serializers.DeliverySerializer(rows, many=True).data)
        table = [
            (d.pk, d.event, d.repository_name, d.number, d.sender, d.outcome, d.task_id, explain(d)[0]) for d in rows
        ]
        return self.print_table(["ID", "EVENT", "REPOSITORY", "#", "BY", "OUTCOME", "TASK", "WHY"], table)

    def report(self, by: Caller, task: int, as_json: bool, **options: Any) -> None:
        """Show a task's chain of delivery, thread, turns and comments."""
        found = _find(Task, task, by)
        chain = report_of(found)
        if as_json:
            return self.print_json(serializers.ReportSerializer(chain).data)
        lines = [
            *(f"delivery  {each.key}  {each.event}  {each.outcome}" for each in chain["deliveries"]),
            f"task      {found.pk}  {found.state}  {found.resource}  {found.error_code}",
            f"started   {found.way}  {found.started_by}  {found.requester}",
            *(
                f"thread    {each.thread_id}  turn {each.turn_id}  {each.kind}  {each.status}"
                for each in chain["turns"]
            ),
            *map(_usage_line, chain["usage"]),
            *([f"cost      {cost_in_words(found)}"] if found.tokens else []),
            *(f"{each.kind:9} {each.state}  {each.url or each.remote_id}" for each in chain["effects"]),
            *filter(None, [chain["why_waiting"], *error_of(found), found.error_detail, shortfall_in_words(found)]),
            *(line for note in found.notes_text for line in note.split("\n")),
            *found.diff.expandtabs().split("\n"),
        ]
        return self.stdout.write("\n".join(printable(line).rstrip() for line in lines).rstrip())

    def poll(self, by: Caller, **options: Any) -> None:
        """Ask Gitea now for requests that no webhook brought."""
        merge_duplicates(Instance.objects.filter(tenant=by.tenant_id))
        if failures := poll_instances(Instance.objects.filter(tenant=by.tenant_id), everything=options["all"]):
            raise failures[0]
        self.say("Polled. `samovar gitea deliveries` lists what was found.")

    def control(self, action: str, kind: type[Model], by: Caller, target: Any, reason: str, **options: Any) -> None:
        found = settings.find_repository(target, by=by) if kind is Repository else _find(kind, target, by)
        if isinstance(found, Task) and action == "release" and action in controls.applicable(found):
            self.stderr.write("\n".join(map(printable, found.diff.expandtabs().split("\n"))), style_func=str)
            if sys.stdin.isatty() and input("Push this change? [y/N] ").strip().lower() not in ("y", "yes"):
                raise SamovarError("not_confirmed", "Nothing was released.")
        if isinstance(found, Delivery) and action == "admit" and found.request_text:
            self.stderr.write("\n".join(map(printable, found.request_text.split("\n"))), style_func=str)
        outcome = controls.control(
            action, found, by=by, reason=reason, key=options["idempotency_key"] or uuid.uuid4().hex
        )
        if options["as_json"]:
            self.print_json(serializers.OutcomeSerializer.of(outcome, found).data)
        self.say(str(outcome))


def _way(task: Task) -> str:
    return f"{task.way}:{task.schedule}" if task.schedule else task.way


def _settings_of(repository: Repository) -> list[tuple[str, Any, str]]:
    """Name, value and source. Those that the file can set come last, as they are in force."""
    rows, fresh = [], Repository()
    for name in SETTINGS:
        if name not in Repository.FILE_KEYS:
            value = getattr(repository, name)
            source = Source.DEFAULT if value == getattr(fresh, name) else Source.SAMOVAR
            rows.append((name, " ".join(value) if type(value) is list else value, source.value))
    for each in values_of(repository):
        value = each.value if isinstance(each.value, bool) else " ".join(each.lines)
        rows.append((each.setting or each.key, value, each.source.value))
    return rows


def _usage_line(usage: dict[str, Any]) -> str:
    return (
        "model     {provider}  {model}  {requests} requests{estimates}  {input_tokens:,} input  "
        "{cached_tokens:,} cached  {cache_write_tokens:,} cache write  {output_tokens:,} output  {exact}"
    ).format(
        **usage,
        estimates=f" ({usage['estimated_requests']} estimated)" if usage["estimated_requests"] else "",
        exact=exact_cost(usage),
    )


def _newest(kind: Any, by: Caller, repo: str | None = None) -> Any:
    rows = kind.objects.filter(tenant=by.tenant_id).order_by("-pk")
    return rows.filter(repository=settings.find_repository(repo, by=by)) if repo else rows


def _find(kind: Any, pk: int, by: Caller) -> Any:
    if found := _newest(kind, by).filter(pk=pk).first():
        return found
    raise NotFound("not_found", f"There is no {kind.__name__.lower()} {pk} in the tenant {by.tenant}.")


def _parse(pairs: list[str], model: type[Model], names: tuple[str, ...], by: Caller) -> dict[str, Any]:
    """Text as typed. The model's fields turn it into numbers, and check it."""
    changes: dict[str, Any] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        name = name.lower().replace("-", "_")
        if name not in names or not equals:
            raise SamovarError(
                "unknown_setting", f"{pair!r} is not NAME=VALUE.", hint=f"The names: {', '.join(names)}."
            )
        field: Any = model._meta.get_field(name)
        if field.get_internal_type() == "JSONField":
            items = [value] if name == "environment" else value.split(",")
            changes.setdefault(name, []).extend(filter(None, map(str.strip, items)))
        elif field.get_internal_type() == "BooleanField" and field.null and value.lower() in ("", "file"):
            changes[name] = None
        elif field.get_internal_type() == "BooleanField":
            changes[name] = {"yes": True, "on": True, "no": False, "off": False}.get(value.lower(), value.title())
        elif name == "profile" and value:
            changes[name] = AgentProfile.objects.filter(tenant=by.tenant_id, name=value).first()
            if changes[name] is None:
                raise NotFound("profile_not_found", f"There is no profile {value!r}.", hint="See `samovar profile`.")
        else:
            changes[name] = value or (None if field.null else "")
    return changes
