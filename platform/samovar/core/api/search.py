"""``?q=`` on a log, which finds what its page's search box finds."""

from typing import Any

from django.db.models import QuerySet
from rest_framework.filters import SearchFilter
from rest_framework.request import Request

from samovar.core.storage.search import found_in_any, searchable


class LogSearch(SearchFilter):
    """The last of a view's filters. The view has ``ways_to_find(term)``."""

    search_param = "q"
    search_description = "The name of a person, a token or a thing."

    def filter_queryset(self, request: Request, queryset: Any, view: Any) -> QuerySet:
        if not (term := searchable(request.query_params.get("q", ""))):
            return queryset
        offset, backwards, position = view.paginator.decode_cursor(request) or (0, False, None)
        if position is not None:
            queryset = queryset.filter(**{"pk__gt" if backwards else "pk__lt": position})
        depth = offset + view.paginator.get_page_size(request) + 1
        return found_in_any(queryset, view.ways_to_find(term), depth, order="id" if backwards else "-id")
