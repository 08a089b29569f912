"""Looking for words in a table that only grows."""

from typing import Any

from django.db.models import Q, QuerySet

LONGEST_SEARCH = 300
#: A search that no index can serve reads this many rows.
NEWEST = 5000


def searchable(term: str) -> str:
    return term.replace("\0", " ").strip()[:LONGEST_SEARCH]


def among_the_newest(rows: QuerySet, term: str, fields: list[str], *, tenant_id: int) -> QuerySet:
    if not term:
        return rows
    ids = rows.model.objects.filter(tenant=tenant_id).order_by("-pk").values_list("pk", flat=True)
    anywhere = Q(*((f"{field}__icontains", term) for field in fields), _connector=Q.OR)
    return rows.filter(anywhere, pk__gte=next(iter(ids[NEWEST - 1 : NEWEST]), 0))


def among_the_newest_q(model: Any, tenant_id: int) -> Q:
    ids = model.objects.filter(tenant=tenant_id).order_by("-pk").values_list("pk", flat=True)
    return Q(pk__gte=next(iter(ids[NEWEST - 1 : NEWEST]), 0))


def found_in_any(rows: QuerySet, ways: list[Q], depth: int, *, order: str = "-id") -> QuerySet:
    """At least the first ``depth`` rows that are found in any of the ways, each of which has an index.

    Given OR, a database would sort every match or read the whole table. A union merges the indexes, and stops early.
    """
    if len(ways) == 1:
        return rows.filter(ways[0])
    first, *others = (rows.filter(way).order_by().values("id") for way in ways)
    return rows.filter(pk__in=first.union(*others, all=True).order_by(order)[: depth * len(ways)])
