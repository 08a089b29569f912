"""Plain words and links for the hub's records."""

from django.urls import reverse
from django.utils.translation import gettext_lazy as _

DOORS = {"mcp": "MCP", "rest": "REST", "console": _("the console")}


def tool_link(code: str) -> str:
    return reverse("catalogue-tool", args=[code]) if code and "/" not in code else ""
