"""Plain words for the records of session search."""

from django.utils.translation import gettext_lazy as _

ACTIONS = {
    "memory.index_moved": _("moved the search index"),
    "memory.narrowed": _("narrowed a repository's recall"),
    "memory.reindexed": _("had the search index built again"),
    "memory.removed": _("erased a session"),
    "memory.shared": _("changed who sees sessions"),
    "memory.source_added": _("added a log folder"),
    "memory.source_removed": _("removed a log folder"),
    "memory.widened": _("widened a repository's recall"),
}
FIELDS = {
    "audiences": _("Shared with"),
    "path": _("path"),
    "project": _("repository"),
    "reaches": _("may also recall"),
    "sessions": _("sessions"),
}
VALUES = {"audiences": {"tenant": _("tenant"), "readers": _("readers"), "repository": _("repository")}}
