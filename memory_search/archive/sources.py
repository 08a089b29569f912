"""Adding a log folder, and saying who sees its sessions."""

from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.models import F
from django.utils.translation import gettext as _

from memory_search.archive import collect
from memory_search.archive.mistaken import MISTAKEN, TAKEN_FOR
from memory_search.archive.paths import checked_root, no_logs
from memory_search.archive.store import Sharing, change_archive
from memory_search.models import SOURCE, Forgotten, Session, Source
from memory_search.readers.base import UnreadableLog
from memory_search.readers.folders import find_logs
from memory_search.readers.logs import Log, open_log
from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import Conflict, SamovarError
from samovar.core.identity import Caller


def add_source(
    path: str | Path, *, by: Caller, keep_shadowed: bool | None = None, sharing: Sharing | None = None
) -> Source:
    """Follow ``path`` on this machine. Adding it again changes only the options that are given."""
    by.require(scopes.OPERATOR)
    root = checked_root(path)
    if not str(root).isprintable():
        message = _("%(path)s has unprintable characters.") % {"path": repr(str(root))}
        raise SamovarError("invalid_path", message, hint=_("Rename it."))
    where: dict[str, Any] = {"tenant_id": by.tenant_id, "host": settings.HOST_ID, "path": str(root)}
    log = None if Source.objects.filter(**where).exists() and root.is_dir() else _first_log(root)
    with change_archive(by.tenant_id, access=True) as archive:
        source, created = Source.objects.get_or_create(**where)
        nested = _overlapping(source)
        if created and nested:
            source.hidden_from_admins = any(other.hidden_from_admins for other in nested)
            for name, shared in _sharing_among_nested(source, nested, sharing).fields.items():
                setattr(source, name, shared)
        elif sharing is not None:
            _share(source, sharing, by)
        is_change = created
        if keep_shadowed is not None and keep_shadowed != source.keep_shadowed:
            source.keep_shadowed, is_change = keep_shadowed, True
            source.sessions.update(keep_shadowed=keep_shadowed, build=F("build") + 1, revision=archive.revision)
        if log and log.path == root:  # naming the very file brings a removed session back
            tool, name = log.key
            tools = [tool, TAKEN_FOR] if tool == MISTAKEN else [tool]
            removed = Forgotten.objects.filter(tenant_id=by.tenant_id, tool__in=tools, keeper=SOURCE)
            is_change |= bool((removed.filter(native_id=log.own_key[1]) or removed.filter(native_id=name)).delete()[0])
            source.files.update(read="")
        source.save()
        if is_change:
            audit("memory.source_added", source, by=by, path=source.path)
    collect.scan_source(source)
    return source


def share_source(source: Source, sharing: Sharing, *, by: Caller) -> None:
    """Say who sees its sessions and those of the paths inside it, except where someone chose for a session."""
    by.require(scopes.OPERATOR)
    with change_archive(source.tenant_id, access=True):
        _share(source, sharing, by)


def _share(source: Source, sharing: Sharing, by: Caller) -> None:
    nested = _overlapping(source)
    if around := [other for other in nested if Path(source.path).is_relative_to(other.path)]:
        raise _overlap(source, min(around, key=lambda other: len(other.path)))
    choice, together = {**sharing.fields, "hidden_from_admins": False}, [each.pk for each in (source, *nested)]
    old, new = {"audiences": Sharing.on(source).audiences}, {"audiences": sharing.audiences}
    changed = Source.objects.filter(pk__in=together).exclude(**choice).update(**choice)
    changed += Session.objects.filter(source__in=together, chosen=False).exclude(**choice).update(**choice)
    source.refresh_from_db(fields=list(choice))
    if changed:
        audit("memory.shared", source, by=by, before=old, after=new, audiences=sharing.audiences)


def _overlapping(source: Source) -> list[Source]:
    """Sources that hold the same log must share alike, as whichever reads it first decides who sees it."""
    root = Path(source.path)
    others = Source.objects.filter(tenant_id=source.tenant_id, host=source.host).exclude(pk=source.pk)
    return [other for other in others if root.is_relative_to(other.path) or Path(other.path).is_relative_to(root)]


def _sharing_among_nested(source: Source, nested: list[Source], given: Sharing | None) -> Sharing:
    """A new path takes the sharing of one around it. One that lies only around others must not be shared by that."""
    around = [other for other in nested if Path(source.path).is_relative_to(other.path)]
    sharing = Sharing.on(around[0]) if around else Sharing() if given is None else given
    for other in nested:
        if Sharing.on(other) != sharing or given not in (None, sharing):
            raise _overlap(source, other)
    return sharing


def _overlap(source: Source, other: Source) -> Conflict:
    message = _("%(path)s cannot have a sharing of its own: it overlaps %(other)s, shared with: %(who)s.")
    who = ", ".join(map(_, Sharing.on(other).audiences or ["nobody"]))
    return Conflict(
        "nested_source",
        message % {"path": source.path, "other": other.path, "who": who},
        hint=_("Give both the same --share, or use `samovar sessions share ID WHO` for one session."),
    )


def _first_log(root: Path) -> Log:
    causes = []
    for file in find_logs(root, settings.CODEX_HOME):
        try:
            if log := open_log(Path(file.path)):
                return log
            cause = _("it has no whole record yet")
        except UnreadableLog as error:
            cause = str(error)
        causes.append(f"{Path(file.path).name}: {cause}" if root.is_dir() else cause)
    raise no_logs(root, "; ".join(causes[:3]))
