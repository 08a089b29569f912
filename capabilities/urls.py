from django.urls import URLPattern, URLResolver, re_path

from capabilities.mcp.http import endpoint

urlpatterns: list[URLPattern | URLResolver] = [re_path(r"^mcp/?$", endpoint, name="mcp")]
