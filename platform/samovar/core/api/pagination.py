from rest_framework.pagination import CursorPagination


class NewestFirst(CursorPagination):
    """``{results, next, previous}``. A cursor needs no count, so a page costs the same in any size of table."""

    ordering = "-pk"
    page_size = 50
    page_size_query_param = "limit"
    max_page_size = 200
