from django.urls import path, re_path

from gitea_agent.admin import asks, providers, servers

urlpatterns = [
    path("gitea_agent/model/", providers.model, name="gitea-model"),
    path("gitea_agent/provider/add/", providers.add, name="gitea-provider-add"),
    re_path(r"^gitea_agent/provider/(?P<pk>[0-9]{1,18})/$", providers.provider, name="gitea-provider"),
    path("gitea_agent/ask/", asks.ask, name="gitea-ask"),
    path("gitea_agent/budget/", servers.budget, name="gitea-budget"),
]
