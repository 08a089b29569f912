"""Reading an upstream's catalogue. It records what is offered; only an admin changes what is served."""

from collections import Counter

from django.db import transaction
from django.utils import translation

from capabilities.kernel import clock, documents, names
from capabilities.kernel.definitions import Kind
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import DefinitionError, Refusal
from capabilities.kernel.registry import registry
from capabilities.models import Upstream, UpstreamTool
from capabilities.upstreams import accounts, entries
from capabilities.upstreams.client import read_catalogue
from capabilities.upstreams.target import Target
from capabilities.upstreams.tools import MAX_TOOL_BYTES, code_for, define, shown_part
from samovar.core.audit import audit
from samovar.core.errors import SamovarError
from samovar.core.models import Tenant
from samovar.core.text import printable

GONE = "the upstream no longer offers it"

#: Unsaved rows, by their kind and the upstream's name for each.
Offers = dict[tuple[str, str], UpstreamTool]


def refresh(upstream: Upstream) -> Upstream:
    """A failure is kept in ``upstream.error``, and leaves the tools as they were."""
    target = Target.of(upstream)
    try:
        with translation.override(None):  # The error, and each tool's problem, are stored for all to read.
            catalogue = accounts.for_catalogue(target, read_catalogue)
            tools = [(Kind.TOOL, tool.get("name"), shown_part(tool)) for tool in catalogue.tools]
            offers = _offers(target, [*tools, *entries.listed_in(catalogue)])
    except (Refusal, SamovarError) as failure:
        upstream.error = printable(str(failure))
        Upstream.objects.filter(pk=upstream.pk).update(error=upstream.error)
        return upstream
    upstream.error, upstream.refreshed_at = "", clock.now()
    with transaction.atomic():
        # Names are shared out in one tenant, so its refreshes take turns.
        Tenant.objects.select_for_update(no_key=True).get(pk=upstream.tenant_id)
        if Upstream.objects.filter(pk=upstream.pk).update(error="", refreshed_at=upstream.refreshed_at):
            _record(upstream, offers, entries.unread_kinds(catalogue))
    return upstream


def _offers(target: Target, found: list[tuple[Kind, object, Json]]) -> Offers:
    listed = Counter((kind, str(name)) for kind, name, _ in found)
    offers: Offers = {}
    for kind, name, shown in found:
        code, document = code_for(target.name, str(name), kind), documents.dumps(shown)
        row = UpstreamTool(
            kind=kind.value,
            remote_name=printable(str(name))[:255],
            code=code[: names.MAX_LENGTH],
            portable_name=names.portable_name(code),
            offered=document if len(document) <= MAX_TOOL_BYTES else "{}",
            offered_digest=documents.digest(shown),
        )
        try:
            if not name or name != row.remote_name:
                raise DefinitionError("its name is not 1 to 255 printable characters")
            if listed[kind, row.remote_name] > 1:
                raise DefinitionError("the upstream lists this name more than once")
            define(target, row.remote_name, document, row.risk, kind)
        except (DefinitionError, Refusal) as error:
            row.problem = printable(error.message)[:1000]
        offers[row.kind, row.remote_name] = row
    return offers


def _record(upstream: Upstream, offers: Offers, unread: set[Kind]) -> None:
    known = {(tool.kind, tool.remote_name): tool for tool in upstream.tools.defer("offered", "accepted")}
    _refuse_collisions(upstream, offers, holders={name for name, tool in known.items() if not tool.problem})
    gone = upstream.tools.filter(pk__in=[tool.pk for name, tool in known.items() if name not in offers]).exclude(
        kind__in=unread
    )
    gone.filter(accepted="").delete()
    gone.update(problem=GONE)  # It keeps its risk and its switch, should it come back.
    added = []
    for name, offer in sorted(offers.items(), key=lambda item: not item[1].problem):  # Names are freed, then taken.
        tool = known.get(name)
        if tool is None:
            offer.tenant_id, offer.upstream = upstream.tenant_id, upstream
            added.append(offer)
        elif (tool.offered_digest, tool.problem) != (offer.offered_digest, offer.problem):
            changes = {"offered": offer.offered, "offered_digest": offer.offered_digest, "problem": offer.problem}
            upstream.tools.filter(pk=tool.pk).update(**changes)
            if tool.accepted_digest not in ("", offer.offered_digest):
                audit("upstream.tool_held", tool, capability=tool.code)
    UpstreamTool.objects.bulk_create(added)


def _refuse_collisions(upstream: Upstream, offers: Offers, holders: set[tuple[str, str]]) -> None:
    """A tool keeps the name that it has. Of newcomers, one that needs no renaming goes first."""
    others = UpstreamTool.objects.filter(tenant_id=upstream.tenant_id, problem="").exclude(upstream=upstream)
    taken = dict(others.values_list("portable_name", "code")) | {each.portable_name: each.code for each in registry}

    def precedence(key: tuple[str, str]) -> tuple[bool, bool, str]:
        return key not in holders, offers[key].code != f"{upstream.name}.{key[1]}", key[1]

    for name in sorted(offers, key=precedence):
        offer = offers[name]
        if not offer.problem and offer.portable_name in taken:
            offer.problem = f"its name would collide with {taken[offer.portable_name]}, as {offer.portable_name}"
        elif not offer.problem:
            taken[offer.portable_name] = offer.code
