from memory_search.admin import sessions, widenings  # noqa: F401
