"""Looking for words in a table that only grows."""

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
